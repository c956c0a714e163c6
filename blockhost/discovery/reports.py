"""What discovery's child tells its parent."""

from dataclasses import dataclass, field

from blockhost.model.catalog import BlockDescription, LoadFailure


@dataclass(frozen=True)
class Enter:
    """A step begins: the code of this module, or of a block in it, now executes. Steps can nest."""

    key: str
    block: str = ""


@dataclass(frozen=True)
class Leave:
    """The innermost step is over."""


@dataclass
class Findings:
    """The blocks and load failures of one module."""

    key: str
    blocks: list[BlockDescription] = field(default_factory=list)
    failures: list[LoadFailure] = field(default_factory=list)
    bases: set[tuple[str, str]] = field(default_factory=set)
    """The module and name of each class that one of its blocks extends."""
    left_threads: bool = False
    """Whether threads were still running afterwards. One of them may cause a later file's hang."""


Report = Enter | Leave | Findings
