"""Keyed runs: what a caller can learn about one, and the operator's settings for their store."""

import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, NamedTuple

MAX_KEY_BYTES: Final = 255


class RunState(enum.IntEnum):
    """The proto's `RunState`, number for number."""

    RUNNING = 1
    DONE = 2
    FAILED = 3


class RunStatus(NamedTuple):
    run_id: str
    block_id: str
    state: RunState
    output_count: int
    final: bytes
    """The final frame with its length in front, or empty while the run goes on."""


@dataclass(frozen=True)
class StoreSettings:
    """Durations are in seconds, and sizes in bytes."""

    sqlite_path: Path | None = None
    postgres_url: str = field(default="", repr=False)
    password_file: Path | None = None
    keep_runs: float = 24 * 3600.0
    max_kept_output: int = 64 << 20
    max_memory: int = 256 << 20
    max_user_state: int = 16 << 20
    lost_after: float = 15.0

    @property
    def is_in_memory(self) -> bool:
        return not (self.sqlite_path or self.postgres_url)
