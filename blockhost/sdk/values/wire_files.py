"""What the code for values knows about files, without importing all that files need."""

from collections.abc import Callable
from contextvars import ContextVar

from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.core_schemas import core_schema_of, descendants
from blockhost.sdk.values.not_encodable import NotEncodable

FILE_MARK = "blockhost_file"
"""The key that marks a file in the metadata of a core schema."""


class WireFile:
    """The base of `File`."""


file_references: ContextVar[Callable[[WireFile], str] | None] = ContextVar(
    "file_references", default=None
)
"""While an output that may hold files is encoded, this gives each its reference."""


def reference_for(file: WireFile) -> str:
    if refer := file_references.get():
        return refer(file)
    raise NotEncodable("a File can only be yielded by a block whose Output declares a File")


@class_cache
def declares_files(model: type) -> bool:
    """Returns whether a field of this model has the type `File`, at any depth."""
    nodes = descendants(core_schema_of(model))
    return any(FILE_MARK in node.get("metadata", ()) for node in nodes)
