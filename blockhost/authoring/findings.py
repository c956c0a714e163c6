"""What `blockhost check` reports, as plain data."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["error", "warning", "note"]
"""How serious a finding is.

With an error, the block does not load or run. With a warning, it works but breaks a rule. A note is
only worth knowing.
"""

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
