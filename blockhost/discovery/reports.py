"""What discovery's child tells its parent."""

from dataclasses import dataclass, field

from blockhost.model.catalog import BlockDescription, LoadFailure


@dataclass(frozen=True)
class Enter:
    """From now on the code of this module runs, or that of a block in it. Steps nest."""

    key: str
    block: str = ""


@dataclass(frozen=True)
class Leave:
    """The innermost step is over."""


@dataclass
class Findings:
    """All that one module holds."""

    key: str
    blocks: list[BlockDescription] = field(default_factory=list)
    failures: list[LoadFailure] = field(default_factory=list)
    bases: set[tuple[str, str]] = field(default_factory=set)
    """The module and name of each class that one of its blocks extends."""
    left_threads: bool = False
    """Threads were running afterwards, so the next file may not be to blame for a hang."""


Report = Enter | Leave | Findings
