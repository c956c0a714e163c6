"""Expiry, the quota, bad disks, restarts, and what a host without files does not load."""

import hashlib
import os
import queue
import random
import shutil
import threading
import time

import psutil
import pytest

from blockhost.client import Client
from blockhost.v1 import blockhost_pb2 as pb
from tests.support.files import BLOCKS, UNKNOWN, failed, on_disk, read, refused, serving
from tests.support.host import Host, after, cli, wait_for
from tests.support.probes import is_serving, workers

MIB = 2**20


def exists(host, ref):
    """Looks on the disk, because asking the host would count as a use."""
    return ref in on_disk(host.scratch)


def begin_upload(host):
    """Returns a call that has sent one piece, and the queue of its messages. None ends that."""
    messages, before = queue.Queue(), set(on_disk(host.scratch))
    messages.put(pb.PutFileRequest(data=bytes(MIB)))
    call = host.stub.PutFile.future(iter(messages.get, None))
    wait_for(lambda: set(on_disk(host.scratch)) - before)
    return call, messages


@pytest.mark.slow
def test_expiry_spares_the_files_of_running_and_waiting_runs(tmp_path):
    (config := tmp_path / "config.toml").write_text("[limits.Inspect]\nconcurrency = 1")
    with serving(tmp_path / "scratch", "--file-ttl=500ms", "--config", config) as host:
        client, gate = host.client, tmp_path / "gate"
        running = client.put_file(b"running")
        first = iter(client.stream("Inspect", {"file": running, "do": "pass", "gate": str(gate)}))
        _, output = next(first), next(first)
        waiting = client.put_file(b"waiting")
        second = host.start("Inspect", {"file": waiting.ref})
        next(second)
        item = client.put_file(b"item")
        inputs = ['{"file": "data:,a"}', f'{{"file": "{item.ref}"}}']
        request = pb.RunBatchRequest(run={"block": "Inspect"}, inputs_json=inputs, concurrency=1)
        next(batch := host.stub.RunBatch(request))
        unused = client.put_file(b"unused")
        wait_for(lambda: not exists(host, unused.ref))
        held = [running.ref, output.value, waiting.ref, item.ref]
        assert [exists(host, ref) for ref in held] == [True] * 4
        gate.touch()
        assert not list(first) and list(second)[-1].frames[-1].HasField("done")
        assert list(batch)[-1].items[-1].frames[-1].HasField("done")
        wait_for(lambda: on_disk(host.scratch) == [])
        assert "--file-ttl" in refused("NOT_FOUND", read, client, running)


@pytest.mark.slow
def test_a_killed_host_keeps_its_files_and_their_quota_but_no_half_file(tmp_path):
    with serving(tmp_path) as host:
        kept = host.client.put_file(bytes(600))
        _, messages = begin_upload(host)
        host.process.kill()
        host.process.wait()
        messages.put(None)
    with serving(tmp_path, "--max-file-storage=1000") as host:
        client = host.client
        assert "--max-file-storage" in refused("RESOURCE_EXHAUSTED", client.put_file, bytes(401))
        error = failed("RESOURCE_LIMIT", client, "Make", {"do": "bytes", "size": 401})
        assert "--max-file-storage" in error.message and "made.txt" in error.message
        wait_for(lambda: on_disk(tmp_path) == [kept.ref, kept.ref + ".json"])
        assert read(client, kept) == bytes(600)
        rest = client.put_file(bytes(400))
        client.delete_file(kept)
        assert read(client, client.put_file(bytes(600))) and read(client, rest)


def test_a_disk_that_takes_no_more_loses_no_stored_file(tmp_path):
    # Filling a real disk needs privileges. Under this limit, writes fail in the same places.
    command = after(f"resource.setrlimit(resource.RLIMIT_FSIZE, ({3 * MIB},) * 2)")
    with serving(tmp_path, command=command) as host:
        client = host.client
        kept = client.put_file(b"kept")
        assert "no room" in refused("RESOURCE_EXHAUSTED", client.put_file, bytes(4 * MIB))
        failed("RESOURCE_LIMIT", client, "Make", {"do": "bytes", "size": 4 * MIB})
        failed("RESOURCE_LIMIT", client, "Inspect", {"file": "data:," + "x" * 4 * MIB})
        wait_for(lambda: on_disk(tmp_path) == [kept.ref, kept.ref + ".json"])
        assert read(client, kept) == b"kept"
        shutil.rmtree(tmp_path)  # Cleaners of temporary folders do this.
        assert read(client, client.put_file(b"again")) == b"again"


def test_a_host_that_cannot_write_starts_and_loads_nothing_for_files_until_asked(tmp_path):
    (tmp_path / "file").touch()
    with serving(tmp_path / "file/scratch", env={"PYTHONVERBOSE": "1"}) as host:
        client = host.client
        names = ("blockhost.host.files", "blockhost.storage.files", "blockhost.model.files")
        modules = client.run("Surroundings").pins["modules"][0]
        assert not {"grpc", "boto3", "aiohttp"} & set(modules)
        assert not [name for name in names if f"import '{name}" in host.log()]
        assert "--scratch-dir" in refused("RESOURCE_EXHAUSTED", client.put_file, b"x")
        assert all(f"import '{name}" in host.log() for name in names)
        refused("NOT_FOUND", read, client, UNKNOWN)
        error = failed("RESOURCE_LIMIT", client, "Inspect", {"file": "data:,x"})
        assert "--scratch-dir" in error.message


def test_a_drain_lets_an_upload_finish_and_removes_a_private_store(tmp_path):
    with Host(BLOCKS, "--workers=1", env={"TMPDIR": tmp_path}) as host:
        host.scratch = tmp_path
        call, messages = begin_upload(host)
        host.process.terminate()
        wait_for(lambda: not is_serving(host.channel))
        with Client(host.address, retries=0) as client:
            refused("UNAVAILABLE", client.put_file, b"late")
        messages.put(None)
        assert call.result().file.size == MIB
        assert host.process.wait(60) == 0
    assert on_disk(tmp_path) == []


@pytest.mark.parametrize("flag", ["--file-root=nowhere", "--file-store=gs://bucket"])
def test_a_bad_flag_is_named(flag):
    done = cli("serve", flag)
    assert done.returncode == 2 and all(part in done.stderr for part in flag.split("="))


class Noise:
    def __init__(self, pieces):
        self.left, self.hash, self.piece = pieces, hashlib.sha256(), random.randbytes(MIB - 8)

    def read(self, _):
        self.left -= 1
        piece = self.left.to_bytes(8) + self.piece if self.left >= 0 else b""
        self.hash.update(piece)
        return piece


@pytest.mark.slow
def test_a_gigabyte_goes_in_and_out_in_little_memory(tmp_path):
    try:
        with serving(tmp_path) as host:
            client = host.client
            client.run("Surroundings")
            processes = [psutil.Process(host.pid), *workers(host), psutil.Process(os.getpid())]
            before = [process.memory_info().rss for process in processes]
            peaks, done = list(before), threading.Event()

            def watch():
                while not done.is_set():
                    peaks[:] = map(max, peaks, (p.memory_info().rss for p in processes))
                    time.sleep(0.01)

            threading.Thread(target=watch, daemon=True).start()
            info = client.put_file(noise := Noise(1024))
            pins = client.run("Inspect", {"file": info, "do": "rewrite"}).pins
            back = hashlib.sha256()
            with client.stream_file(pins["file"][0]) as download:
                for piece in download:
                    back.update(piece)
            done.set()
            assert info.size == 2**30
            assert noise.hash.hexdigest() == pins["facts"][0]["sha256"] == back.hexdigest()
            growth = [(peak - start) // MIB for peak, start in zip(peaks, before, strict=True)]
            print("the front, the worker and the client grew by", growth, "MiB")
            assert len(growth) == 3 and max(growth) < 100
    finally:
        shutil.rmtree(tmp_path)
