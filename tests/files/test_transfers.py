"""PutFile, GetFile and DeleteFile, through the Python clients and as raw gRPC."""

import asyncio
import io
import random
import threading

import grpc
import pytest

from blockhost.client import AsyncClient, CallError
from blockhost.v1 import blockhost_pb2 as pb
from tests.support.files import UNKNOWN, on_disk, read, refused, sha256
from tests.support.host import until, wait_for

MIB = 2**20


class Breaking(io.RawIOBase):
    def __init__(self):
        self.left = 3

    def read(self, size):
        self.left -= 1
        if not self.left:
            raise OSError("the source broke")
        return b"x" * size


@pytest.mark.parametrize("size", [0, 1, MIB - 1, MIB, 3 * MIB + 5])
def test_a_file_comes_back_whole(client, size):
    data = random.Random(size).randbytes(size)
    info = client.put_file(data, name="Résumé.PDF")
    facts = (info.name, info.media_type, info.size, info.sha256)
    assert facts == ("Résumé.PDF", "application/pdf", size, sha256(data))
    assert read(client, info) == data


def test_pieces_of_any_size_are_joined_in_order(host):
    dice = random.Random(1)
    sizes = [0, 1, 127, 128, 16_383, 16_384, 300_000, 2**21 - 1, 2**21, 5, 0]
    pieces = [dice.randbytes(size) for size in sizes]
    messages = [pb.PutFileRequest(data=piece) for piece in pieces]
    messages[0].data, messages[6].name = b"first", "ignored"
    info = host.stub.PutFile(iter(messages)).file
    assert (info.name, info.media_type) == ("file", "application/octet-stream")
    responses = list(host.stub.GetFile(pb.GetFileRequest(ref=info.ref)))
    assert [r.HasField("file") for r in responses] == [True] + [False] * (len(responses) - 1)
    assert b"".join(r.data for r in responses) == b"first" + b"".join(pieces)


def test_paths_and_open_files(client, tmp_path):
    (source := tmp_path / "a.csv").write_bytes(b"a,b")
    with source.open("rb") as opened:
        opened.read(1)
        assert read(client, client.put_file(opened)) == b",b"
        assert not opened.closed
    info = client.put_file(source)
    assert client.get_file(info.ref, tmp_path / "b") == info
    assert (info.name, (tmp_path / "b").read_bytes()) == ("a.csv", b"a,b")
    with source.open() as text, pytest.raises(TypeError, match="binary"):
        client.put_file(text)


def test_a_name_is_only_a_label(host, client, tmp_path):
    name = f"../../..{tmp_path}/escaped"
    info = client.put_file(b"x", name=name)
    facts = client.run("Inspect", {"file": info}).pins["facts"][0]
    assert info.name == facts["name"] == name
    assert facts["path"].startswith(str(host.scratch)) and on_disk(tmp_path) == []


@pytest.mark.parametrize("ref", [UNKNOWN, "", "../../etc/passwd", UNKNOWN + ".json", "é" * 5000])
def test_a_bad_reference_is_named(client, ref):
    assert ref[:100] in refused("NOT_FOUND", read, client, ref)
    assert ref[:100] in refused("NOT_FOUND", client.delete_file, ref)


def test_deleting(host, client):
    info = client.put_file(b"x")
    client.delete_file(info)
    assert not [name for name in on_disk(host.scratch) if info.ref in name]
    refused("NOT_FOUND", read, client, info)
    refused("NOT_FOUND", client.delete_file, info)


@pytest.mark.parametrize(
    ("messages", "status", "words"),
    [
        ([], "INVALID_ARGUMENT", "without a request"),
        ([{"name": "a\r\nb"}], "INVALID_ARGUMENT", "control character"),
        ([{"name": "é" * 513}], "INVALID_ARGUMENT", "1024 bytes"),
        ([{"media_type": "pdf"}], "INVALID_ARGUMENT", "'pdf' is not a media type"),
        ([{"media_type": "a/b\r\nX: y"}], "INVALID_ARGUMENT", "not a media type"),
        ([{"size": -1}], "INVALID_ARGUMENT", "negative"),
        ([{"size": 2, "data": b"x"}], "INVALID_ARGUMENT", "has 1 bytes"),
        ([{"size": 0, "data": b"x"}], "INVALID_ARGUMENT", "more than the 0 bytes"),
        ([{"size": 8_000_001}], "RESOURCE_EXHAUSTED", "--max-file-size"),
        ([{"data": bytes(MIB)}] * 8, "RESOURCE_EXHAUSTED", "--max-file-size"),
    ],
)
def test_a_refused_upload_leaves_nothing(host, messages, status, words):
    before = set(on_disk(host.scratch))
    with pytest.raises(grpc.RpcError) as caught:
        host.stub.PutFile(pb.PutFileRequest(**fields) for fields in messages)
    assert (caught.value.code().name, words in caught.value.details()) == (status, True)
    assert ("blockhost-accepted", "false") in caught.value.trailing_metadata()
    wait_for(lambda: set(on_disk(host.scratch)) <= before)


@pytest.mark.parametrize("how", ["cancel", "disconnect"])
def test_an_interrupted_upload_leaves_nothing(host, how):
    before, ended = set(on_disk(host.scratch)), threading.Event()

    def messages():
        yield pb.PutFileRequest(data=bytes(MIB))
        ended.wait()

    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(host.address, options) as channel:
        call = type(host.stub)(channel).PutFile.future(messages())
        wait_for(lambda: set(on_disk(host.scratch)) - before)
        call.cancel() if how == "cancel" else channel.close()
        ended.set()
    wait_for(lambda: set(on_disk(host.scratch)) <= before)
    assert "Traceback" not in host.log()


def test_a_source_that_breaks_stores_no_half_file(host, client):
    before = set(on_disk(host.scratch))
    with pytest.raises(OSError, match="the source broke"):
        client.put_file(Breaking())
    wait_for(lambda: set(on_disk(host.scratch)) <= before)


@pytest.mark.parametrize("damaged", [b"", bytes(3 * MIB - 1), b"y" * 3 * MIB], ids=len)
def test_damage_is_reported_and_replaces_nothing(host, client, tmp_path, damaged):
    info = client.put_file(bytes(3 * MIB))
    (stored := host.scratch / "blockhost-files" / info.ref).chmod(0o600)
    stored.write_bytes(damaged)
    (tmp_path / "kept").write_text("old")
    with pytest.raises(CallError, match=f"DATA_LOSS.*{info.ref}"):
        client.get_file(info, tmp_path / "kept")
    assert (on_disk(tmp_path), (tmp_path / "kept").read_text()) == (["kept"], "old")


async def test_the_asyncio_client(host, tmp_path):
    data, sent = random.Random(2).randbytes(2 * MIB + 1), []
    async with AsyncClient(host.address) as client:
        info = await client.put_file(data, media_type="a/b", on_progress=sent.append)
        assert sent == [MIB, 2 * MIB, len(data)]
        ref = (await client.run("Inspect", {"file": info, "do": "pass"})).pins["file"][0]
        assert (await client.get_file(ref, tmp_path / "out")).media_type == "a/b"
        assert (tmp_path / "out").read_bytes() == data
        await client.delete_file(info)
        with pytest.raises(CallError, match="NOT_FOUND"):
            await client.get_file(info, tmp_path / "out")
        before, too_large = set(on_disk(host.scratch)), bytes(9 * MIB)
        for _ in range(100):
            with pytest.raises(CallError, match="--max-file-size") as caught:
                await client.put_file(too_large)
            assert caught.value.refused
        with pytest.raises(OSError, match="the source broke"):
            await client.put_file(Breaking())
        await until(lambda: set(on_disk(host.scratch)) <= before)
        many = await asyncio.gather(*(client.put_file(b"%d" % n) for n in range(50)))
        assert [info.sha256 for info in many] == [sha256(b"%d" % n) for n in range(50)]
