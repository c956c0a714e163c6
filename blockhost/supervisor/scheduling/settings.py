"""What the operator has chosen for a pool of workers."""

from dataclasses import dataclass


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
