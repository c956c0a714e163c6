"""Turns a request's bytes into a message, without letting a small request cost much memory."""

from array import array
from collections.abc import Iterator, Sequence, Sized
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message

from blockhost.host import admission
from blockhost.ipc.frame_reading import read_varint
from blockhost.model.run import Input, Refusal, RefusalReason
from blockhost.v1 import blockhost_pb2 as pb

M = TypeVar("M", bound=Message)

# Below this size, parsing is cheap whatever the request holds.
_SMALL_BYTES = 256 * 1024
_COPIED_INPUT_BYTES = 16 * 1024
_OTHER_FIELDS = 64
# protobuf's wire types.
_VARINT, _SIZED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


class BadRequest(Exception):
    """The request cannot be read, so the call is refused before the host sees it."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal


class _Field(NamedTuple):
    """Where a string or a message lies in a request."""

    number: int
    tag_at: int
    start: int
    end: int


class _Inputs(Sequence[Input]):
    """The inputs of a batch, each taken from the request's bytes when its turn comes."""

    def __init__(self, data: bytes, fields: list[_Field]) -> None:
        self._data = memoryview(data)
        self._starts = array("I", (field.start for field in fields))
        self._ends = array("I", (field.end for field in fields))

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        view = self._data[self._starts[index] : self._ends[index]]
        return view if len(view) > _COPIED_INPUT_BYTES else str(view, "utf-8")


def parse(kind: type[M], data: bytes, limit: int) -> M:
    return _parse(kind, data, limit)[0]


def _parse(kind: type[M], data: bytes, limit: int) -> tuple[M, list[_Field]]:
    """Returns the message and, if it is large, where its fields lie."""
    check_size(data, limit)
    fields = []
    if len(data) > _SMALL_BYTES:
        batch = kind is pb.RunBatchRequest
        fields = _fields(data, batch)
        if batch:  # protobuf merges the copies of a field, as joining their bytes does.
            settings = [f for f in fields if f.number == pb.RunBatchRequest.RUN_FIELD_NUMBER]
            _fields(b"".join(data[f.start : f.end] for f in settings), batch=False)
    try:
        return kind.FromString(data), fields
    except DecodeError:
        raise malformed() from None


def parse_run(data: bytes, limit: int) -> tuple[pb.RunRequest, Input]:
    """Returns the request and its input. A large input stays in `data`, saving four copies."""
    if len(data) > _SMALL_BYTES:
        check_size(data, limit)
        for field in reversed(_fields(data, batch=False)):
            if field.number == pb.RunRequest.INPUT_JSON_FIELD_NUMBER:
                rest = parse(pb.RunRequest, data[: field.tag_at] + data[field.end :], limit)
                return rest, memoryview(data)[field.start : field.end]
    message = parse(pb.RunRequest, data, limit)
    return message, message.input_json


def parse_batch(data: bytes, limit: int) -> tuple[pb.RunBatchRequest, Sequence[Input]]:
    """Returns the request and its inputs. Those of a large batch stay in `data`, and only there."""
    message, fields = _parse(pb.RunBatchRequest, data, limit)
    if not fields:
        return message, message.inputs_json
    number = pb.RunBatchRequest.INPUTS_JSON_FIELD_NUMBER
    return message, _Inputs(data, [field for field in fields if field.number == number])


def malformed() -> BadRequest:
    problem = "the request is not the message that this call takes, or its text is not UTF-8"
    return BadRequest(admission.invalid(problem))


def check_size(data: Sized, limit: int) -> None:
    if len(data) > limit:
        message = f"the request has {len(data):,} bytes; --max-request-size is {limit:,}"
        raise BadRequest(Refusal(RefusalReason.RESOURCE_EXHAUSTED, message))


def _fields(data: bytes, batch: bool) -> list[_Field]:
    """Locates the strings and messages in a request, and refuses one that has too many.

    An empty list item is two bytes on the wire and forty once parsed.
    """
    most = admission.MAX_BATCH_INPUTS if batch else admission.MAX_CREDENTIALS
    found = list(islice(each_field(data), _OTHER_FIELDS + most))
    if len(found) == _OTHER_FIELDS + most:
        raise BadRequest(admission.TOO_MANY_INPUTS if batch else admission.TOO_MANY_CREDENTIALS)
    return [field for field in found if field.number]


def each_field(data: bytes | memoryview) -> Iterator[_Field]:
    """Locates the fields of a message. Those that are no string or message get the number 0."""
    position = 0
    while position < len(data):
        tag_at, number = position, 0
        tag, start = _varint(data, position)
        if tag & 7 in _FIXED_SIZES:
            position = start + _FIXED_SIZES[tag & 7]
        elif tag & 7 == _VARINT:
            _, position = _varint(data, start)
        elif tag & 7 == _SIZED:
            size, start = _varint(data, start)
            number, position = tag >> 3, start + size
        else:
            raise malformed()
        if position > len(data):
            raise malformed()
        yield _Field(number, tag_at, start, position)


def _varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    try:
        return read_varint(data, position)
    except IndexError:
        raise malformed() from None
