"""Large requests take a path of their own, which must agree with protobuf's."""

import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost.server.grpc.parsing import BadRequest, parse_run
from blockhost.v1 import blockhost_pb2 as pb

LARGE = pb.RunRequest(input_json="é" * 200_000).SerializeToString()
SETTINGS = pb.RunRequest(block="B", approved=True, credentials={"a": "b"}, timeout={"seconds": 3})
parts = st.sampled_from(
    [SETTINGS.SerializeToString(), b"\x12\x02{}", b"\xa1\x06" + bytes(8), b"\xa5\x06" + bytes(4)]
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(parts, max_size=3), st.lists(parts, max_size=3), st.integers(0, 3))
def test_it_reads_what_protobuf_reads(before, after, cut):
    data = b"".join([*before, LARGE, *after])
    data = data[: len(data) - cut]
    try:
        expected = pb.RunRequest.FromString(data)
    except DecodeError:
        with pytest.raises(BadRequest):
            parse_run(data, 2**20)
        return
    message, text = parse_run(data, 2**20)
    message.input_json = bytes(text).decode()
    assert message == expected
