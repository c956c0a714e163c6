"""Makes the soak's calls, checks their frames, and tells the journal what it saw."""

import asyncio
import itertools
import random
import reprlib
from collections import Counter
from functools import partial
from time import monotonic

from blockhost.v1 import blockhost_pb2 as pb
from tests.soak.journal import Seen
from tests.soak.session import Session
from tests.support.host import Result, request

_HUNG = (120, "no answer for two minutes")
_GET_BLOCK = pb.GetBlockRequest(block="Tiny")


class Caller:
    def __init__(self, connection, journal, session_share, seed):
        self._connection, self._journal = connection, journal
        self.session = Session(connection)
        self._session_share, self._dice = session_share, random.Random(seed)
        self._numbers = itertools.count()
        self.counts = Counter()
        self.problems = []

    async def call(self, plan, on_output=None):
        runs = {next(self._numbers): Seen(plan.block, monotonic()) for _ in range(plan.items or 1)}
        self._journal.runs.update(runs)
        self.counts.update({"batches": 1, "batch runs": plan.items} if plan.items else ["singles"])
        seen, frames = list(runs.values()), [[] for _ in runs]

        def on_message(message):
            if plan.items:
                for item in pb.RunBatchResponse.FromString(message).items:
                    on_frames(item.index, item.frames)
            else:
                on_frames(0, pb.RunResponse.FromString(message).frames)

        def on_frames(index, new):
            frames[index] += new
            kind = frames[index][-1].WhichOneof("kind")
            if kind in ("done", "error"):
                seen[index].ended_at = monotonic()
            elif kind == "output" and on_output:
                on_output()

        method, message = _request(plan, runs)
        if not plan.items and self._dice.random() < self._session_share:
            self.counts["singles on the session"] += 1
            status = await self._on_session(message, partial(on_frames, 0), plan.cancel_after)
        else:
            status = await self._exchange(method, message, on_message, plan.cancel_after)
        if status == "CANCELLED":
            self.counts["cancelled calls"] += 1
            # A cancel has no answer, so wait for the answer to a call that follows it.
            status = await self._exchange("GetBlock", _GET_BLOCK, lambda _: None)
            for run in seen:
                run.cancelled_at = monotonic()
        if status != "OK":
            self.problems.append(f"the call of run {min(runs)} ended with {status}")
        for (number, run), its_frames in zip(runs.items(), frames, strict=True):
            self._check(plan, number, run, its_frames)

    async def _exchange(self, method, message, on_message, cancel_after=None):
        """Makes one call, and returns its status."""
        call = self._connection.start(method, message, on_message)
        seconds, status = _HUNG if cancel_after is None else (cancel_after, "CANCELLED")
        timer = asyncio.get_running_loop().call_later(
            seconds, self._connection.cancel, call, status
        )
        try:
            return await call.status
        finally:
            timer.cancel()

    async def _on_session(self, message, on_frames, cancel_after):
        """Makes one run on the session, and returns the status that a call would have had."""
        run = self.session.start(message, on_frames)
        if cancel_after is not None:  # It may come after the run's end, which must be harmless.
            asyncio.get_running_loop().call_later(cancel_after, self.session.cancel, run)
        try:
            return await asyncio.wait_for(run.status, _HUNG[0])
        except TimeoutError:
            return _HUNG[1]

    def _check(self, plan, number, run, frames):
        if run.ended_at > monotonic():
            return  # It had no final frame. The journal decides whether it should have had one.
        result = Result.of(frames)
        run.code, run.had_output = result.code, bool(result.outputs)
        run.block_started = result.error is None or result.error.block_started
        self.counts[run.code if run.block_started else f"{run.code} unstarted"] += 1
        values, expected = result.values, plan.outputs(number)
        if run.code == "WORKER_LOST" or (run.code == "TIMEOUT" and plan.timeout):
            is_right = values == expected[: len(values)]
        else:
            is_right = (run.code, values) == (plan.code, expected)
        if plan.block == "Talk" and run.code == "DONE" and not plan.data:
            said = [f"{verb} {number}" for verb in ("printed", "logged", "threaded")]
            is_right &= [line.message for line in result.logs] == said
        if not is_right:
            got = reprlib.repr([*values, *(line.message for line in result.logs)])
            self.problems.append(f"run {number} gave {got} and {result.error}: {run}")


def _request(plan, numbers):
    """Returns the method to call and its request."""
    settings = {"timeout": plan.timeout} if plan.timeout else {}
    if plan.block == "Talk":
        settings["log_level"] = pb.LOG_LEVEL_INFO
    inputs = [plan.input(number) for number in numbers]
    if not plan.items:
        return "Run", request(plan.block, inputs[0], **settings)
    return "RunBatch", pb.RunBatchRequest(run=request(plan.block, **settings), inputs_json=inputs)
