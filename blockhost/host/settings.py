"""What the operator has chosen for the host, whatever transport serves it."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from blockhost.model.config_file import CallerSpec
from blockhost.model.keyed import StoreSettings
from blockhost.model.limits import Limits
from blockhost.model.policy import Policy
from blockhost.supervisor.scheduling.settings import PoolSettings


class FileSettings(Struct, frozen=True):
    scratch_dir: Path
    lasting_folder: Path | None
    """Where stored files outlast the host. Without it or `store_url`, they end with the host."""
    store_url: str
    roots: tuple[Path, ...]
    ttl: float
    max_size: int
    quota: int | None


class HostSettings(Struct, frozen=True):
    max_runs: int
    max_request_size: int
    max_request_memory: int
    exclusive: tuple[str, ...]
    """The names or ids of the blocks whose runs never share a worker."""
    pool: PoolSettings
    policy: Policy
    limits: Mapping[str, Limits]
    """The operator's limits, by block or group."""
    files: FileSettings
    store: StoreSettings
    token_file: Path | None
    callers: tuple[CallerSpec, ...]
