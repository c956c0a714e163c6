"""Notes in the pulse who has a worker's event loop, and reports the runs that hold it for long.

asyncio has no public hook around callbacks. `Handle._run` has been the one place through which
callbacks and the steps of tasks pass since Python 3.4. It is also why workers use asyncio's own
loop rather than uvloop.
"""

import asyncio
import gc
import sys
from time import monotonic
from typing import Any

from blockhost.ipc.messages import Held
from blockhost.ipc.pulse import HOLDER, HOST_WORK, HOUSEKEEPING, MAKING, STEPS
from blockhost.sdk import host_work
from blockhost.worker.attribution import Owner, current
from blockhost.worker.uplink import Uplink


def install(pulse: memoryview, loop: asyncio.AbstractEventLoop, uplink: Uplink) -> None:
    host_work.keep_marks_in(pulse[HOST_WORK : HOST_WORK + 1])
    _watch_callbacks(pulse, loop, uplink)
    _watch_housekeeping(pulse)


def _watch_callbacks(pulse: memoryview, loop: asyncio.AbstractEventLoop, uplink: Uplink) -> None:
    run, marks, engine = asyncio.Handle._run, host_work.marks, host_work.ENGINE
    modules = len(sys.modules)

    def report(owner: Owner, seconds: float) -> None:
        """Reports a hold, unless it may have been an import, which later runs will not repeat."""
        nonlocal modules
        before, modules = modules, len(sys.modules)
        if modules == before:
            owner.hold_to_report = 2 * seconds
            uplink.send(Held(seconds), owner.ticket)

    def watched(handle: Any) -> None:
        if handle._loop is not loop:  # A block's own loop, in a thread.
            return run(handle)
        owner = handle._context.get(current)
        pulse[HOLDER] = owner.ticket if owner else 0
        pulse[STEPS] += 1
        began = monotonic()
        try:
            run(handle)
        finally:
            pulse[HOLDER] = marks[engine] = 0
        if owner and (seconds := monotonic() - began) > owner.hold_to_report and not pulse[MAKING]:
            report(owner, seconds)

    asyncio.Handle._run = watched  # type: ignore[method-assign,assignment]


def _watch_housekeeping(pulse: memoryview) -> None:
    """Counts imports and garbage collections, which hold the loop through no fault of a block."""

    class ImportCounter:
        @staticmethod
        def find_spec(*_: object) -> None:
            pulse[HOUSEKEEPING] += 2

    def count_collection(phase: str, info: dict[str, int]) -> None:
        # Young collections are quick, and so frequent that counting them would hide any stall.
        if info["generation"] == 2:
            pulse[HOUSEKEEPING] += 1

    sys.meta_path.insert(0, ImportCounter)
    gc.callbacks.append(count_collection)
