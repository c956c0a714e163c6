"""Turns a request's bytes into a message, without letting a small request cost much memory."""

from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from blockhost.server.refusal import Refusal, invalid
from blockhost.v1 import blockhost_pb2 as pb

M = TypeVar("M", bound=Message)

MAX_INPUTS = 100_000
MAX_CREDENTIALS = 64
# Below this size, parsing is cheap whatever the request holds.
_SMALL_BYTES = 256 * 1024
_OTHER_FIELDS = 64


def parse(kind: type[M], data: bytes, limit: int) -> M:
    if len(data) > limit:
        message = f"the request has {len(data):,} bytes; --max-request-size is {limit:,}"
        raise Refusal(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
    try:
        if len(data) > _SMALL_BYTES:
            _count_fields(memoryview(data), batch=kind is pb.RunBatchRequest)
        return kind.FromString(data)
    except (DecodeError, IndexError):
        problem = f"the request is not a {kind.__name__}, or has text that is not UTF-8"
        raise invalid(problem) from None


def too_many_inputs() -> Refusal:
    problem = f"the batch has more than {MAX_INPUTS:,} inputs; split it"
    return Refusal(grpc.StatusCode.RESOURCE_EXHAUSTED, problem)


def too_many_credentials() -> Refusal:
    return invalid(f"the request names more than {MAX_CREDENTIALS} credentials")


def _count_fields(data: memoryview, batch: bool) -> None:
    """An empty list item is two bytes on the wire and some forty once parsed."""
    position = 0
    settings: list[memoryview] = []
    for _ in range(_OTHER_FIELDS + (MAX_INPUTS if batch else MAX_CREDENTIALS)):
        if position >= len(data):
            if settings:  # protobuf merges the copies of a field, as joining their bytes does.
                _count_fields(memoryview(b"".join(settings)), batch=False)
            return
        tag, position = _varint(data, position)
        if tag & 7 in (0, 2):
            size, position = _varint(data, position)
            if tag & 7 == 2:
                position += size
                if batch and tag >> 3 == pb.RunBatchRequest.RUN_FIELD_NUMBER:
                    settings.append(data[position - size : position])
        else:
            position += {1: 8, 5: 4}.get(tag & 7, 0)
    raise too_many_inputs() if batch else too_many_credentials()


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, position
    raise DecodeError
