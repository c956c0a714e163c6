"""What discovery's child tells its parent."""

from msgspec import Struct, field

from blockhost.model.catalog import BlockDescription, LoadFailure


class Enter(Struct, frozen=True):
    """A step begins: the code of this module, or of a block in it, now executes. Steps can nest."""

    key: str
    block: str = ""


class Leave(Struct, frozen=True):
    """The innermost step is over."""


class Effects(Struct, frozen=True):
    """What a child's files have done to it, which later files could notice."""

    libraries: dict[str, float] = field(default_factory=dict)
    """The top-level packages that the last file loaded, with the seconds that each took."""
    prices: dict[str, str | None] = field(default_factory=dict)
    """Each provider's base costs as text, or None if it was sought and not found."""
    variables: set[str] = field(default_factory=set)
    """The names of the environment variables that have changed."""
    path_changed: bool = False
    cpu_seconds: float = 0.0


class Findings(Struct):
    """The blocks and load failures of one module."""

    key: str
    blocks: list[BlockDescription] = field(default_factory=list)
    failures: list[LoadFailure] = field(default_factory=list)
    bases: set[tuple[str, str]] = field(default_factory=set)
    """The module and name of each class that one of its blocks extends."""
    cannot_import: bool = False
    """Whether the module failed with an ImportError or a SyntaxError."""
    left_threads: bool = False
    """Whether threads were still running afterwards. One of them may cause a later file's hang."""
    effects: Effects = field(default_factory=Effects)


Report = Enter | Leave | Findings
