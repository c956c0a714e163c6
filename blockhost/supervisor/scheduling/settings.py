"""What the operator has chosen for a pool of workers."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class PoolSettings:
    workers: int
    max_workers: int
    all_exclusive: bool
    """`--isolation exclusive`: no two runs ever share a worker."""
    idle_seconds: float
    kill_grace: float
    import_timeout: float
    memory: int | None
    secrets_in_variables: tuple[str, ...] = field(default=(), repr=False)
    """The secrets in the workers' environment, which are hidden in their logs and errors."""
