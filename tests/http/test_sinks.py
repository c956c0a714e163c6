"""Frames become JSON, with no process or socket."""

import asyncio
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost._messages import plain
from blockhost.ipc import frames
from blockhost.model.outcome import ErrorCode, Failure, Usage
from blockhost.server.http.answer_memory import AnswerMemory
from blockhost.server.http.call import encode
from blockhost.server.http.collected import Collected
from blockhost.server.http.events import Events
from blockhost.server.http.frames import output_piece, parsed, usage_object
from tests.http.kit import events_in


def output(name, value, partial=False, redacted=False):
    return frames.output_head(name, len(value), partial, redacted) + value


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.text('a"\\\né🙂', max_size=200),
    st.sampled_from([0, 1, 120, 127, 5000, 16384, 3_000_000]),
    st.booleans(),
)
def test_an_output_keeps_its_name_and_bytes(name, size, redacted):
    value = b'"%b"' % (b"x" * size)
    text = b"".join(output_piece(output(name, value, redacted=redacted)))
    flag = {"redacted": True} if redacted else {}
    assert json.loads(text) == {"name": name, "value": "x" * size, **flag}


def test_usage_is_what_the_commands_print():
    for used in Usage(0.25, 1), Usage(2.5, 300, 7, (1, 2, 3, 4), 0.0, "cost_usd"):
        usage = parsed(frames.done(frames.usage(used))).done.usage
        assert json.loads(encode(usage_object(usage))) == plain(usage)


class Recorder:
    """Stands for a run, a call and its response."""

    is_closed = False
    acknowledged = 0
    headers = None

    def acknowledge(self, size):
        self.acknowledged += size

    def close(self):
        self.is_closed = True

    async def begin_stream(self, headers):
        return self

    async def write_eof(self, data):
        self.body = data

    def answer(self, body, status=200):
        self.body, self.status = body, status


async def cut_short(sink):
    """Plays a run with one value in two pieces, and a second that an error interrupts."""
    it = Recorder()
    sink.on_started(it, frames.started("run", "block"))
    sink.on_frames(it, [output("a", b"[1,", True), output("a", b"2]"), output("b", b'"ha', True)])
    failure = Failure(ErrorCode.WORKER_LOST, "gone", retryable=True, retry_after=1.5)
    sink.on_final(it, frames.error(failure, True, frames.usage(Usage())))
    await sink.answer(it, it)
    assert it.is_closed
    return it


async def test_an_answer_leaves_out_a_value_that_was_cut_short():
    it = await cut_short(Collected(1000, AnswerMemory(10**6), asyncio.Future()))
    answer = json.loads(it.body)
    assert answer["outputs"] == [{"name": "a", "value": [1, 2]}]
    error = answer["error"]
    assert (it.status, error["code"], error["retry_after"]) == (500, "WORKER_LOST", 1.5)


async def test_a_stream_renames_the_event_of_a_value_that_was_cut_short():
    events = list(events_in([(await cut_short(Events())).body]))
    assert [name for name, _ in events] == ["started", "output", "discarded", "error"]
    assert events[1][1] == {"name": "a", "value": [1, 2]}


async def test_answers_that_fill_their_room_are_paused_except_for_one():
    memory, frame = AnswerMemory(250_000), output("a", b"1" * 100_000)
    runs = [Recorder() for _ in range(4)]
    sinks = [Collected(10**7, memory, asyncio.Future()) for _ in runs]
    calls = [
        asyncio.create_task(sink.answer(run, run)) for sink, run in zip(sinks, runs, strict=True)
    ]
    await asyncio.sleep(0)
    for sink, run in [*zip(sinks, runs, strict=True)] * 2:
        sink.on_frames(run, [frame])

    async def frames_taken_after_leaving(index):
        calls[index].cancel()
        await asyncio.wait([calls[index]])
        return [run.acknowledged // len(frame) for run in runs]

    assert await frames_taken_after_leaving(1) == [1, 1, 2, 0]
    # The run that has waited longest is the next to be let through.
    assert await frames_taken_after_leaving(2) == [1, 1, 2, 2]
    assert await frames_taken_after_leaving(3) == [2, 1, 2, 2]
    await frames_taken_after_leaving(0)
