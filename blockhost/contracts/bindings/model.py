"""The types of a catalogue, independent of any target language."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from blockhost.contracts.export import Contract


@dataclass(frozen=True)
class Scalar:
    kind: str
    """A scalar type of JSON Schema, or one of "bytes", "file", "any" and "vault id"."""
    magnitude: int | None = None
    """For an integer with limits on both sides, the greater of their absolute values."""


@dataclass(frozen=True)
class List:
    item: "Type"


@dataclass(frozen=True)
class Map:
    key: "Enum | None"
    value: "Type"


@dataclass(frozen=True)
class Nullable:
    value: "Type"


@dataclass(frozen=True)
class Place:
    """Where a type was first seen. A type with no name of its own is named after this."""

    block: str
    side: str
    """"Input" or "Output"."""
    owner: "Struct | None" = None
    steps: tuple[str, ...] = ()


@dataclass(eq=False, kw_only=True)
class Declared:
    """A type that a language may need to declare."""

    place: Place
    title: str = ""
    """The name of its Python class, where that is known."""
    description: str = ""


@dataclass(eq=False, kw_only=True)
class Enum(Declared):
    kind: str
    values: tuple[Any, ...]


@dataclass(eq=False, kw_only=True)
class Union(Declared):
    members: list["Type"]


@dataclass(eq=False, kw_only=True)
class Tuple(Declared):
    items: list["Type"]


@dataclass(frozen=True)
class Field:
    """A field of a struct, or a pin."""

    name: str
    type: "Type"
    description: str
    required: bool = True
    null_is_default: bool = False
    """Sending null means the same as leaving it out."""


@dataclass(eq=False, kw_only=True)
class Struct(Declared):
    fields: list[Field] = field(default_factory=list)
    extras: "Type | None" = None
    """The type of undeclared fields, if it takes any."""
    recursive: bool = False


Type: TypeAlias = Scalar | List | Map | Nullable | Enum | Union | Tuple | Struct

ANY = Scalar("any")


@dataclass(frozen=True)
class Binding:
    contract: Contract
    input: Struct
    pins: list[Field] | None
    """None if the host does not check the outputs, which may then have any name and value."""

    @property
    def notes(self) -> str:
        """What a caller must know beside the description."""
        block = self.contract
        unchecked = self.pins is None
        notes = {
            "The block was disabled when this was generated.": block.disabled,
            "The block is a sensitive action, and needs approval.": block.is_sensitive_action,
            "The host does not check this block's outputs, so they have no types.": unchecked,
        }
        return " ".join(note for note, holds in notes.items() if holds)


@dataclass(frozen=True)
class Model:
    bindings: list[Binding]
    declared: list[Declared]
    """Every type but the blocks' inputs, in the order in which they were met."""
    has_files: bool
