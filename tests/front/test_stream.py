"""How long a call's frames wait for their response, by the timers that they set."""

import asyncio
from types import SimpleNamespace

from blockhost.ipc import frames
from blockhost.server.grpc.responses import WAIT_SECONDS
from blockhost.server.grpc.stream import Stream


class Single:
    index = None


async def test_the_first_output_does_not_share_the_long_wait_of_the_started_frame(monkeypatch):
    planned = []

    def call_later(seconds, _):
        planned.append(seconds)
        return SimpleNamespace(cancel=lambda: planned.remove(seconds))

    stream, run = Stream(), Single()
    with monkeypatch.context() as patch:
        patch.setattr(asyncio.get_running_loop(), "call_later", call_later)
        stream.on_started(run, frames.started("run", "block"))
        assert planned[0] > WAIT_SECONDS
        for _ in range(2):
            stream.on_frames(run, [frames.output_head("v", 1, False, False) + b"1"])
    assert planned == [WAIT_SECONDS]
