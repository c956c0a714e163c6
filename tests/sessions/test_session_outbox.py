"""The outbox alone, under seeded random histories of frames, credit and cancels."""

import asyncio
import random

import pytest

from blockhost.host.admission import invalid
from blockhost.ipc import frames
from blockhost.server.grpc.session_outbox import FIRST_BALANCE, Outbox, SessionRun
from blockhost.v1 import blockhost_pb2 as pb

# These lie on both sides of each size at which a frame's length takes another byte.
SIZES = [1, *range(115, 125), *range(16_368, 16_378), 70_000]
HUGE = [*range(2**21 - 14, 2**21 - 6), frames.MAX_PIECE_BYTES]
DONE = frames.done(b"")


class Handle:
    index = None
    acknowledged = closes = 0

    def acknowledge(self, size):
        self.acknowledged += size

    def close(self):
        self.closes += 1


def output(size):
    return frames.output_head("v", size, False, False) + b"1" * size


def begin(outbox, id):
    run, handle = SessionRun(outbox, id), Handle()
    outbox.runs[id] = run
    run.on_started(handle, frames.started("r", "b"))
    return run, handle


async def events_of(outbox):
    """Everything that the outbox can send now."""
    events = []
    while True:
        outbox.wake()
        data = b"".join(await outbox.next())
        assert len(data) + 2 <= 4 * 2**20
        if not data:
            return events
        events += pb.SessionResponse.FromString(data).events


@pytest.mark.parametrize("seed", range(8))
async def test_frames_leave_in_order_and_exactly_as_far_as_credit_allows(seed):
    dice, outbox = random.Random(seed), Outbox()
    runs = {id: begin(outbox, id) for id in (0, 300, 2**63)}
    balances = dict.fromkeys(runs, FIRST_BALANCE)
    unsent = {id: [0] for id in runs}
    for run, _ in runs.values():
        run.queue_start()

    async def check():
        for event in await events_of(outbox):
            for frame in event.frames:
                assert len(frame.output.value_json) == unsent[event.id].pop(0)
                assert balances[event.id] > 0 or frame.HasField("done")
                balances[event.id] -= frame.ByteSize()

    for _ in range(60):
        id = dice.choice(list(runs))
        run, handle = runs[id]
        sizes = dice.choices(HUGE if dice.random() < 0.05 else SIZES, k=dice.randint(1, 4))
        run.on_frames(handle, list(map(output, sizes)))
        unsent[id] += sizes
        size = dice.choice([0, 1, max(1, -balances[id]), max(1, 1 - balances[id]), 100_000])
        run.credit(size)
        balances[id] = balances[id] + size if size else max(balances[id], FIRST_BALANCE)
        await check()
        assert all(balances[id] <= 0 or not unsent[id] for id in runs)
    for id, (run, handle) in runs.items():
        run.on_final(handle, DONE)
        unsent[id].append(0)
        run.credit(2**32 - 1)
        balances[id] += 2**32 - 1
    await check()
    assert outbox.is_empty and not any(unsent.values())
    assert [handle.closes for _, handle in runs.values()] == [1, 1, 1]


async def test_unread_refusals_stop_the_commands_until_they_are_sent():
    outbox = Outbox()
    for id in range(5000):
        SessionRun(outbox, id).refuse(invalid("no"))
    waiting = asyncio.create_task(outbox.wait_for_room())
    await asyncio.sleep(0)
    assert not waiting.done()
    assert len(await events_of(outbox)) == 5000
    await waiting


async def test_a_keyed_run_that_cannot_be_followed_ends_with_a_refusal_after_its_frames():
    outbox = Outbox()
    run, handle = begin(outbox, 1)
    run.on_interrupted(handle, invalid("lost"))
    first, second = await events_of(outbox)
    assert (len(first.frames), second.refusal.message) == (1, "lost")
    assert outbox.is_empty and handle.closes == 1


async def test_a_run_that_ended_without_credit_is_not_reported_done_after_a_cancel():
    outbox = Outbox()
    run, handle = begin(outbox, 1)
    run.on_frames(handle, [output(FIRST_BALANCE), output(1)])
    run.on_final(handle, DONE)
    await events_of(outbox)
    run.cancel()
    (event,) = await events_of(outbox)
    assert [frame.error.code for frame in event.frames] == [pb.ERROR_CODE_CANCELLED]


@pytest.mark.parametrize("endings", [1, 5])
async def test_endings_leave_although_most_runs_go_on(endings):
    outbox = Outbox()
    runs = [begin(outbox, id) for id in range(40)]
    outbox.starts.close()
    for run, handle in runs[:endings]:
        run.on_final(handle, DONE)
    response = pb.SessionResponse.FromString(b"".join(await outbox.next()))
    assert [event.id for event in response.events] == list(range(endings))
