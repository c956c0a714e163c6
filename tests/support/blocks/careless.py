"""Blocks that leave something behind in their worker."""

import asyncio
import contextlib
import gc
import io
import locale
import logging
import logging.config
import os
import pickle
import resource
import shutil
import signal
import socket
import sqlite3
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from blockhost import BlockSchemaInput, SchemaField

from .probe import ProbeBase, is_open, note

log = logging.getLogger("careless")
kept = []


async def opening(given):
    while not is_open(given):
        await asyncio.sleep(0.01)


# Work that a run sets going. Each acts once the gate is open, unless it has been stopped.


async def act(given):
    try:
        await opening(given)
        note(given, "acted")
    finally:
        await asyncio.sleep(0.01)
        note(given, "cleaned")


async def nested(given):
    async def parent():
        kept.append(asyncio.Task(act(given)))

    await asyncio.create_task(parent())


async def stubborn(given):
    while not is_open(given):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0.01)
    note(given, "acted")


async def repeat(given, plan):
    def again():
        note(given, "acted") if is_open(given) else plan(again)

    again()


async def in_group(given):
    async with asyncio.TaskGroup() as group:
        group.create_task(act(given))


async def request_with_timeout(given):
    import aiohttp

    with socket.create_server(("127.0.0.1", 0)) as silent:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(60)) as session:
            await session.get(f"http://127.0.0.1:{silent.getsockname()[1]}")


async def in_generator(given):
    async def values():
        try:
            yield
        finally:
            await asyncio.sleep(0.01)
            note(given, "cleaned")

    async for _ in values():
        await opening(given)


WORK = {
    "task": lambda given: asyncio.wait([asyncio.create_task(act(given))]),
    "shielded": lambda given: asyncio.shield(act(given)),
    "nested": nested,
    "stubborn": lambda given: asyncio.wait([asyncio.create_task(stubborn(given))]),
    "timer": lambda given: repeat(given, lambda f: asyncio.get_running_loop().call_later(0.01, f)),
    "callback": lambda given: repeat(given, asyncio.get_running_loop().call_soon),
    "group": in_group,
    "gather": lambda given: asyncio.gather(asyncio.sleep(600), act(given)),
    "wait_for": lambda given: asyncio.wait_for(act(given), 600),
    "aiohttp": request_with_timeout,
    "generator": in_generator,
}


class SetGoing(ProbeBase):
    async def run(self, given, **kwargs):
        yield "pid", os.getpid()
        await WORK[given.value](given)
        await asyncio.sleep(600)


class SlowStep(ProbeBase):
    def run(self, given, **kwargs):
        try:
            note(given, "began")
            yield "pid", os.getpid()
            while not is_open(given):
                time.sleep(0.05)
            yield "value", "stepped"
            note(given, "went on")
        finally:
            note(given, "cleaned")


class UseRoom(ProbeBase):
    async def run(self, given, **kwargs):
        await asyncio.gather(*(asyncio.to_thread(time.sleep, 0.02) for _ in range(64)))
        yield "value", len(bytes(given.count * 2**20))


# Settings of the whole process.


def visit_removed_folder():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)


def raise_timeout(*_):
    raise TimeoutError("the alarm rang")


def set_alarm(seconds=600):
    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, seconds)


def use_own_executor():
    with ThreadPoolExecutor() as pool:
        asyncio.get_running_loop().set_default_executor(pool)


def limit_files(hard=None):
    hard = hard or resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, hard))


def keep_waiting_thread():
    threading.Thread(target=threading.Event().wait, daemon=True).start()


CHANGES = {
    "chdir": visit_removed_folder,
    "umask": lambda: os.umask(0o777),
    "rlimit": limit_files,
    "alarm": set_alarm,
    "recursion": lambda: sys.setrecursionlimit(90),
    "socket timeout": lambda: socket.setdefaulttimeout(0.001),
    "gc": lambda: gc.disable(),
    "descriptor 1": lambda: os.close(1),
    "reopen stdout": lambda: setattr(sys, "stdout", os.fdopen(sys.stdout.fileno(), "w", 1)),
    "own executor": use_own_executor,
    "executor shutdown": lambda: asyncio.get_running_loop().shutdown_default_executor(),
    "early alarm": lambda: set_alarm(0.05) or asyncio.sleep(600),
    "leak descriptor": lambda: os.open(os.devnull, os.O_RDONLY),
    "leak file": lambda: kept.append(open(os.devnull)),  # noqa: SIM115
    "leak socket": lambda: kept.append(socket.socket()),
    "leak in C": lambda: kept.append(sqlite3.connect(__file__)),
    "leak thread": keep_waiting_thread,
    "close stdout": lambda: sys.stdout.close(),
    "detach stdout": lambda: setattr(sys, "stdout", io.TextIOWrapper(sys.stdout.detach())),
    "no stdout": lambda: setattr(sys, "stdout", None),
    "dictConfig": lambda: logging.config.dictConfig({"version": 1, "root": {"level": "ERROR"}}),
    "basicConfig": lambda: logging.basicConfig(force=True, level=logging.CRITICAL),
    "disable": lambda: logging.disable(),
    "clear handlers": lambda: logging.root.handlers.clear(),
}


class Change(ProbeBase):
    async def run(self, given, **kwargs):
        yield "pid", os.getpid()
        if asyncio.iscoroutine(result := CHANGES[given.value]()):
            await result


class Inspect(ProbeBase):
    """Yields the settings of its process."""

    async def run(self, given, **kwargs):
        os.umask(mask := os.umask(0))
        yield "pid", os.getpid()
        yield "value", [os.getcwd(), mask, resource.getrlimit(resource.RLIMIT_NOFILE)]
        yield "value", [str(signal.getsignal(signal.SIGALRM)), signal.getitimer(signal.ITIMER_REAL)]
        yield "value", [sys.getrecursionlimit(), socket.getdefaulttimeout(), gc.isenabled()]
        yield (
            "value",
            [os.fstat(1).st_ino, await asyncio.to_thread(locale.setlocale, locale.LC_ALL)],
        )


class UseWrapped(ProbeBase):
    """Uses the functions that the worker wraps in the ways that built-in ones allow."""

    opener = open

    async def run(self, given, **kwargs):
        self.opener(os.devnull).close()
        shutil.rmtree(tempfile.mkdtemp())
        copies = [pickle.loads(pickle.dumps(each)) for each in (open, signal.signal, os.chdir)]
        yield "value", copies == [open, signal.signal, os.chdir] and os.open in os.supports_dir_fd


class HoldSockets(ProbeBase):
    async def run(self, given, **kwargs):
        with contextlib.ExitStack() as stack:
            for _ in range(given.count):
                stack.enter_context(socket.socket())
            yield "pid", os.getpid()
            await opening(given)


# Prints and logs.


@contextlib.contextmanager
def assigned(text):
    sys.stdout = text
    yield


@contextlib.contextmanager
def handled(text, logger):
    logging.getLogger(logger).addHandler(logging.StreamHandler(text))
    yield


@contextlib.contextmanager
def configured(text):
    logging.basicConfig(force=True, stream=text, format="%(message)s")
    yield


CAPTURES = {
    "redirect": contextlib.redirect_stdout,
    "assign": assigned,
    "patch": lambda text: mock.patch("sys.stdout", text),
    "root handler": lambda text: handled(text, ""),
    "named handler": lambda text: handled(text, "careless"),
    "basicConfig": configured,
}


def say(text):
    print(text)
    log.warning(text)


class Record(ProbeBase):
    """Captures what is said until its gate opens, and yields that."""

    async def run(self, given, **kwargs):
        text = io.StringIO()
        with CAPTURES[given.value](text):
            yield "pid", os.getpid()
            await opening(given)
            say(f"own {given.count}")
            await asyncio.to_thread(say, f"thread {given.count}")
        yield "value", text.getvalue().splitlines()


class Say(ProbeBase):
    async def run(self, given, **kwargs):
        print("printed", file=sys.stdout)
        log.info("logged")
        log.warning("warned")
        yield "pid", os.getpid()


class NewInput(ProbeBase):
    """Defines its input anew in every run, and counts the objects in its worker if asked."""

    def __init__(self):
        class Input(BlockSchemaInput):
            measure: bool = SchemaField(default=False)

        self.Input = Input
        super().__init__()

    async def run(self, given, **kwargs):
        if given.measure:
            gc.collect()
            yield "value", sys.getallocatedblocks()
