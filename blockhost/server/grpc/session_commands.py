"""Takes a SessionRequest apart, so that a large or malformed start affects no other command."""

from collections.abc import Iterable, Iterator
from itertools import repeat

from google.protobuf.message import DecodeError

from blockhost.host.request_memory import SMALL_REQUEST_BYTES
from blockhost.server.grpc.parsing import each_field, malformed, parse
from blockhost.v1 import blockhost_pb2 as pb

_MAX_FIELDS = 64

Command = tuple[pb.SessionCommand, memoryview | None]
"""The second part is the command's start, if that has been left unparsed."""


def commands_in(data: bytes, limit: int) -> Iterable[Command]:
    """Returns the commands. Iterating raises `BadRequest` where the message is malformed."""
    if len(data) <= min(SMALL_REQUEST_BYTES, limit):
        try:
            return zip(pb.SessionRequest.FromString(data).commands[:], repeat(None))
        except DecodeError:
            pass  # The fault may lie within one start.
    return _one_by_one(memoryview(data))


def _one_by_one(data: memoryview) -> Iterator[Command]:
    for field in each_field(data):
        if field.number == pb.SessionRequest.COMMANDS_FIELD_NUMBER:
            yield _without_start(data[field.start : field.end])
        else:  # An empty command lets the session count this field towards its turn.
            yield pb.SessionCommand(), None


def _without_start(data: memoryview) -> Command:
    rest, start = [], None
    for count, field in enumerate(each_field(data)):
        if count == _MAX_FIELDS:
            raise malformed()
        if field.number == pb.SessionCommand.START_FIELD_NUMBER:
            start = data[field.start : field.end]
        else:
            rest.append(data[field.tag_at : field.end])
    return parse(pb.SessionCommand, b"".join(rest), len(data)), start
