"""What `blockhost check` reports, as plain data."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["error", "warning", "note"]
"""It does not load or run; it works but breaks the checklist; it is worth knowing."""

LEVELS: tuple[Level, ...] = ("error", "warning", "note")
AUTOGPT = "autogpt"
"""The rule of each finding that says why AutoGPT would refuse a block."""


@dataclass(frozen=True, order=True)
class Finding:
    path: str
    line: int
    block: str
    level: Level
    rule: str
    message: str
    fix: str
