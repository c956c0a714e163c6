"""The life of a scratch folder, with real workers and the host's own sweeper."""

import os
import signal

import pytest

from tests.support.host import Host, frames_of, wait_for

BLOCK = """
import asyncio, os
from blockhost import *

class KeepBlock(Block):
    class Input(BlockSchemaInput):
        file: MediaFileType = SchemaField(description="A file.")
        linger: bool = SchemaField(description="Never end.", default=False)

    class Output(BlockSchemaOutput):
        name: str = SchemaField(description="The stored name.")
        pid: int = SchemaField(description="The worker.")

    def __init__(self):
        super().__init__(id="3d0c3c52-6f0e-4b55-9d0b-7a1c0f6a52e1",
                         input_schema=self.Input, output_schema=self.Output)

    async def run(self, input_data, *, execution_context, **kwargs):
        yield "name", await store_media_file(
            input_data.file, execution_context, return_format="for_local_processing")
        if input_data.linger:
            yield "pid", os.getpid()
            await asyncio.Event().wait()
"""
FILE = "data:text/plain;base64,aGk="


@pytest.fixture
def block(tmp_path):
    (tmp_path / "keep.py").write_text(BLOCK)
    return tmp_path / "keep.py"


def test_a_folder_lasts_while_it_is_used_and_goes_after_its_worker_is_killed(block, tmp_path):
    scratch = tmp_path / "scratch"
    graph = {"context": {"graph_exec_id": "../outside"}}
    with Host(block, "--scratch-dir", scratch, "--file-ttl", "0.2", "--workers", 1) as host:
        frames = frames_of(host.start("KeepBlock", {"file": FILE, "linger": True}, **graph))
        _, name, pid = (next(frames).output.value_json.strip('"') for _ in range(3))
        (held,) = scratch.iterdir()

        # A younger folder has come and gone, so the sweeper has passed over the held one.
        assert host.run("KeepBlock", {"file": FILE}).code == "DONE"
        wait_for(lambda: list(scratch.iterdir()) == [held])
        assert host.run("KeepBlock", {"file": name}, **graph).values == [name]

        os.kill(int(pid), signal.SIGKILL)
        wait_for(lambda: not held.exists())


def test_a_host_with_nowhere_to_write_serves_and_explains(block):
    with Host(block, "--workers", 1, env={"TMPDIR": block / "tmp"}) as host:
        assert "--scratch-dir" in host.run("KeepBlock", {"file": FILE}).error.message
