"""The field `unfinished`, which keeps an upload that Node cancels from being stored."""

import grpc
import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.files import on_disk, serving
from tests.support.host import wait_for


def test_an_upload_is_stored_only_once_it_is_no_longer_unfinished(tmp_path):
    pieces = [pb.PutFileRequest(data=b"a" * 1000), pb.PutFileRequest(data=b"b")]
    begun = [pb.PutFileRequest(unfinished=True), *pieces]
    with serving(tmp_path) as host:
        before = on_disk(tmp_path)
        with pytest.raises(grpc.RpcError) as caught:
            host.stub.PutFile(iter(begun))
        assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        wait_for(lambda: on_disk(tmp_path) == before)

        last = pb.PutFileRequest(data=b"c", unfinished=False)
        assert host.stub.PutFile(iter([*begun, last])).file.size == 1002
