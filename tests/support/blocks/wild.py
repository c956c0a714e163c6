"""Blocks that really misbehave."""

import asyncio
import contextlib
import ctypes
import mmap
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time

from .probe import ProbeBase, is_open, note


def endless_regex():
    re.match(r"(a+)+$", "a" * 80 + "!")


async def swallow_cancellation():
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(60)


async def exit_in_task():
    async def leave():
        sys.exit(4)

    await asyncio.create_task(leave())


async def cancel_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


async def hoard():
    kept = []
    while True:
        kept.append(bytearray(10 * 2**20))


async def hoard_shared():
    kept = []
    for _ in range(100):
        kept.append(mmap.mmap(-1, 10 * 2**20))
        kept[-1].write(bytes(10 * 2**20))
        await asyncio.sleep(0.01)


def fail_to_allocate():
    """Ends as an extension written in Rust does when it gets no memory."""
    os.write(2, b"memory allocation of 1073741824 bytes failed\n")
    os.abort()


async def crash_in_callback():
    asyncio.get_running_loop().call_soon(ctypes.string_at, 0)
    await asyncio.sleep(60)


async def leave_processes():
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    child.start()
    orphan = subprocess.check_output("sleep 600 >/dev/null 2>&1 & echo $!", shell=True)
    print(child.pid, int(orphan))
    await asyncio.sleep(600)


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")


def throw(error):
    raise error


FAULTS = {
    "exit": lambda: os._exit(3),
    "segfault": lambda: ctypes.string_at(0),
    "abort": os.abort,
    "thread segfault": lambda: asyncio.to_thread(ctypes.string_at, 0),
    "callback segfault": crash_in_callback,
    "close descriptors": lambda: os.closerange(3, 200),
    "processes": leave_processes,
    "regex": endless_regex,
    "thread regex": lambda: asyncio.to_thread(endless_regex),
    "thread sleep": lambda: asyncio.to_thread(time.sleep, 600),
    "sleep": lambda: time.sleep(600),
    "swallow": swallow_cancellation,
    "stop": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "polite": lambda: asyncio.sleep(600),
    "sys.exit": lambda: sys.exit(2),
    "sys.exit in a task": exit_in_task,
    "interrupt": lambda: throw(KeyboardInterrupt()),
    "cancelled": lambda: throw(asyncio.CancelledError()),
    "cancel itself": cancel_itself,
    "stop the loop": lambda: asyncio.get_running_loop().stop() or asyncio.sleep(0.01),
    "no text": lambda: throw(RuntimeError()),
    "long text": lambda: throw(RuntimeError("é" * 100_000)),
    "surrogate": lambda: throw(RuntimeError("half \ud800 a pair")),
    "unprintable": lambda: throw(Unprintable()),
    "key": lambda: {}["k"],
    "value": lambda: throw(ValueError("no good")),
    "connection": lambda: throw(ConnectionResetError("reset")),
    "hoard": hoard,
    "native allocation": fail_to_allocate,
    "hoard shared": hoard_shared,
}


class Misbehave(ProbeBase):
    """Yields its pid, waits for its gate if it has one, and commits the fault named by `value`."""

    async def run(self, given, **kwargs):
        note(given, "began")
        yield "pid", os.getpid()
        for _ in range(given.count - 1):
            # One stays in the worker's process group, and the other leaves it.
            for detached in (False, True):
                yield "pid", subprocess.Popen(["sleep", "600"], start_new_session=detached).pid
        while given.gate and not is_open(given):
            await asyncio.sleep(0.02)
        print("last words", file=sys.stderr)
        if asyncio.iscoroutine(result := FAULTS[given.value]()):
            await result
        yield "value", "survived"


class Synchronous(ProbeBase):
    def run(self, given, **kwargs):
        yield "pid", os.getpid()
        FAULTS[given.value]()


class Stutter(ProbeBase):
    """Holds its worker `count` times, each too briefly to be blamed."""

    async def run(self, given, **kwargs):
        note(given, given.value)
        for _ in range(given.count):
            time.sleep(given.seconds)
            await asyncio.sleep(0)
        yield "value", given.value


class Hog(ProbeBase):
    """Holds its worker with `time.sleep` until the gate opens."""

    async def run(self, given, **kwargs):
        note(given, "began")
        yield "pid", os.getpid()
        while not is_open(given):
            time.sleep(0.02)
        yield "value", given.value


class Alarm(ProbeBase):
    """Yields large values while a signal handler prints, or raises."""

    async def run(self, given, **kwargs):
        signal.signal(
            signal.SIGALRM, lambda *_: FAULTS["value"]() if given.value else print("tick")
        )
        signal.setitimer(signal.ITIMER_REAL, given.seconds, 0 if given.value else 0.001)
        try:
            for _ in range(given.count):
                yield "value", "x" * 2_500_000
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


class Fork(ProbeBase):
    async def run(self, given, **kwargs):
        child = multiprocessing.get_context("fork").Process(
            target=sys.stdout.write, args=["x" * 100_000 + "\n"]
        )
        child.start()
        await asyncio.to_thread(child.join)
        yield "value", child.exitcode


class Yields(ProbeBase):
    async def run(self, given, **kwargs):
        yield "value", "first"
        try:
            yield {
                "error": ("error", "it broke"),
                "empty error": ("error", ""),
                "bare": "ab",
                "triple": ("value", 1, 2),
                "number name": (1, 2),
                "undeclared": ("nowhere", 1),
                "mismatch": ("pid", "1"),
                "nan": ("value", [float("nan")]),
            }[given.value]
        finally:
            note(given, "cleaned")
        yield "value", "never"


class Returns(ProbeBase):
    async def run(self, given, **kwargs):
        return "value", 1
