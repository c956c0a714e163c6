"""Commands that are started with a standard stream closed, as by `2>&-`."""

import os
import subprocess

import grpc
import psutil
import pytest

from blockhost.v1 import blockhost_pb2_grpc as rpc
from tests.support.host import Host, Result, after, cli, frames_of, request, wait_for
from tests.support.probes import BLOCKS, is_serving

ALL_CLOSED = after("os.closerange(0, 3)")


def test_a_host_without_standard_error_outlives_crashes():
    with Host(BLOCKS, command=after("os.close(2)")) as host:
        front = psutil.Process(host.pid)
        for process in (front, *front.children()):
            assert os.readlink(f"/proc/{process.pid}/fd/2") == os.devnull
        for _ in range(5):
            assert host.run("Misbehave", {"value": "exit"}).code == "WORKER_LOST"
        assert host.run("Echo").code == "DONE"


def test_a_host_without_any_stream_serves_and_drains(tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    with subprocess.Popen([*ALL_CLOSED, "serve", BLOCKS, "--listen", f"unix:{path}"]) as process:
        try:
            wait_for(path.exists)
            with grpc.insecure_channel(f"unix:{path}") as channel:
                grpc.channel_ready_future(channel).result(60)
                assert is_serving(channel)
                call = rpc.BlockServiceStub(channel).Run(request("Talk"), timeout=60)
                assert Result.of(frames_of(call)).code == "DONE"
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_batch_uses_the_streams_that_are_left(tmp_path, closed):
    (tmp_path / "inputs").write_text('{"text": "one"}\n')
    command = after(f"os.close({closed})")
    result = cli("run", "TextStatisticsBlock", "--batch", tmp_path / "inputs", command=command)
    assert result.returncode == 0, result.stderr
    assert len(result.stdout.splitlines()) == (0 if closed == 1 else 1)


@pytest.mark.parametrize(
    ("args", "status"),
    [
        ("list", 0),
        ("show TemplateBlock", 0),
        ("test", 0),
        ("check", 0),
        ("new send_invoice", 0),
        ("schema export", 0),
        ("proto --out proto", 0),
        ("vault init --vault secrets.vault --key-file vault.key", 0),
        ("list /nonexistent", 2),
    ],
)
def test_a_command_without_any_stream_has_its_usual_status(tmp_path, args, status):
    assert cli(*args.split(), command=ALL_CLOSED, cwd=tmp_path).returncode == status
