"""The type of a field that holds a file."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, BinaryIO, Literal, NoReturn, Self, TextIO, overload

from pydantic_core import PydanticCustomError, PydanticSerializationUnexpectedValue, core_schema

from blockhost.model import files
from blockhost.model.media_types import type_of_name
from blockhost.process.copying import PIECE_BYTES
from blockhost.sdk.credentials import masking
from blockhost.sdk.files import sources
from blockhost.sdk.files.temporary import TemporaryFolder
from blockhost.sdk.values.wire_files import FILE_MARK, WireFile, reference_for

reading_input: ContextVar[Callable[["str | File"], "File"] | None] = ContextVar(
    "reading_input", default=None
)
"""While a run's input is validated, this turns each value of a file into the run's own file."""


class File(WireFile):
    """A file that a block takes or yields. On the wire it is a string.

    An input is on local disk before `run` begins. It is the run's own copy, and is removed when
    the run ends. An output is stored at its `yield`, after which the block may change or delete it.
    """

    _name: str
    _media_type: str
    _path: Path | None = None
    _data: bytes | None = None
    _folder: TemporaryFolder | None = None
    """Keeps the path alive, if the path was made for this object."""

    def __init__(self, *_: NoReturn) -> None:
        raise TypeError("make a File with File.from_path(path) or File.from_bytes(data, name=...)")

    @classmethod
    def from_path(
        cls, path: str | os.PathLike[str], *, name: str = "", media_type: str = ""
    ) -> Self:
        """Returns the file at `path`. Its name and its extension give the defaults."""
        resolved = Path(os.path.realpath(path))
        if not resolved.is_file():
            raise FileNotFoundError(f"{os.fspath(path)!r} is not a file")
        file = cls._labelled(name or files.as_label(Path(path).name), media_type)
        file._path = resolved
        return file

    @classmethod
    def from_bytes(
        cls, data: bytes | bytearray | memoryview, name: str = "file", *, media_type: str = ""
    ) -> Self:
        """Returns a file with these bytes. The name's extension gives the default media type."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"File.from_bytes takes bytes, not {type(data).__name__}")
        file = cls._labelled(name or "file", media_type)
        file._data = bytes(data)
        return file

    @classmethod
    def _labelled(cls, name: str, media_type: str) -> Self:
        if problem := files.label_problem(name, media_type):
            raise ValueError(problem)
        file = object.__new__(cls)
        file._name, file._media_type = name, media_type or type_of_name(name)
        return file

    @property
    def name(self) -> str:
        """A label, such as "report.pdf". The caller chose it, so never use it as a path."""
        return self._here()._name

    @property
    def media_type(self) -> str:
        """What the sender says that the file is, such as "application/pdf"."""
        return self._here()._media_type

    @property
    def size(self) -> int:
        """The length in bytes."""
        return self.path.stat().st_size if self._here()._data is None else len(self._data or b"")

    @property
    def path(self) -> Path:
        """Where the file is on local disk. The path has the extension of the name."""
        if self._here()._path is None:
            self._folder = TemporaryFolder()
            path = self._folder.path / files.safe_name(self._name)
            path.write_bytes(self._data or b"")
            self._path, self._data = path, None
        assert self._path
        return self._path

    @overload
    def open(self, mode: Literal["rb"] = "rb") -> BinaryIO: ...

    @overload
    def open(self, mode: Literal["r", "rt"], **options: Any) -> TextIO: ...

    @overload
    def open(self, mode: str, **options: Any) -> IO[Any]: ...

    def open(self, mode: str = "rb", **options: Any) -> IO[Any]:
        """Opens the file as the built-in `open` does, by default for reading bytes.

        Text is read as UTF-8 without its byte order mark, unless you name another encoding.
        """
        if "b" not in mode:
            options.setdefault("encoding", "utf-8-sig" if mode in ("r", "rt") else "utf-8")
        return open(self.path, mode, **options)

    def __fspath__(self) -> str:
        return str(self.path)

    def __eq__(self, other: object) -> bool:
        """Compares the name, the media type and the bytes, so that a test can expect a file."""
        if self is other or not isinstance(other, File):
            return self is other
        if (self.name, self.media_type, self.size) != (other.name, other.media_type, other.size):
            return False
        with self.open() as ours, other.open() as theirs:
            pieces = iter(lambda: ours.read(PIECE_BYTES), b"")
            return all(piece == theirs.read(PIECE_BYTES) for piece in pieces)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        try:
            return f"<File {self.name!r}, {self.media_type}, {self.size:,} bytes>"
        except (OSError, ValueError):
            return "<File that is not on disk>"

    def __deepcopy__(self, _: object) -> Self:
        return self  # A copy would outlive the folder that this object keeps.

    # A file that an input names exists as an object before its bytes have been fetched.

    _source = ""
    """The text that named the file, if any did."""
    _is_missed = False
    """Whether anything asked for the file's facts before they were known."""

    @classmethod
    def _awaited(cls, source: "str | File") -> Self:
        file = object.__new__(cls)
        file._source = source if isinstance(source, str) else ""
        return file

    def _arrive(self, other: "File") -> None:
        vars(self).update(vars(other), _source=self._source, _is_missed=False)

    def _here(self) -> Self:
        if self._path is None and self._data is None:
            self._is_missed = True
            raise ValueError(
                "only a run fetches a file that text names; here, give a File or a Path"
            )
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            _validate,
            serialization=core_schema.plain_serializer_function_ser_schema(
                _serialize, when_used="json"
            ),
            metadata={FILE_MARK: True},
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {"type": "string", "format": files.FORMAT}


def _validate(value: object) -> File:
    if isinstance(value, os.PathLike) and not isinstance(value, File):
        try:
            value = File.from_path(value)
        except OSError as error:
            raise rejection(str(error)) from None
    if not isinstance(value, File) and (problem := sources.form_problem(value)):
        raise rejection(problem)
    assert isinstance(value, str | File)
    if take := reading_input.get():
        return take(value)
    return value if isinstance(value, File) else File._awaited(value)


def rejection(problem: str) -> PydanticCustomError:
    return PydanticCustomError("file", "{problem}", {"problem": problem})


def _serialize(value: object) -> str:
    """Returns a reference for an output, and for a block's own dump where the file came from."""
    if not isinstance(value, File):  # In a union, each member is offered every value.
        raise PydanticSerializationUnexpectedValue("expected a File")
    if masking.get():
        return reference_for(value)
    return value._source or value.path.as_uri()
