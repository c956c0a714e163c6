"""Blocks with resources. Each event goes to the file that the variable JOURNAL names."""

import asyncio
import ctypes
import inspect
import os
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Literal

from blockhost import CredentialsField, CredentialsMetaInput, resource

from .probe import ProbeBase, is_open


def note(text):
    with open(os.environ["JOURNAL"], "a") as file:
        file.write(f"{text}\n")


def hold_the_gil(gate):
    """Waits in one C call that keeps the GIL, as the loaders of some libraries do."""
    ctypes.PyDLL(None).system(f"until [ -e '{gate}' ]; do sleep 0.02; done".encode())


@resource
def sleeping(gate):
    note("begun")
    while not os.path.exists(gate):
        time.sleep(0.01)
    return os.getpid()


@resource
def holding_the_gil(gate):
    note("begun")
    hold_the_gil(gate)
    return os.getpid()


@resource
async def blocking(gate):
    return sleeping.__wrapped__(gate)


@resource
async def delegating(gate):
    return await asyncio.to_thread(holding_the_gil.__wrapped__, gate)


class Slow(ProbeBase):
    async def run(self, input_data, **kwargs):
        yield "pid", await globals()[input_data.value](input_data.gate)


class SlowSync(ProbeBase):
    def run(self, input_data, **kwargs):
        yield "pid", globals()[input_data.value].get(input_data.gate)


class SlowInThread(ProbeBase):
    async def run(self, input_data, **kwargs):
        yield "pid", await asyncio.to_thread(globals()[input_data.value].get, input_data.gate)


@resource
async def busy():
    stop = threading.Event()
    task = asyncio.create_task(stop_never())
    thread = threading.Thread(target=stop.wait)
    thread.start()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child, ProcessPoolExecutor(1) as pool:
        yield (
            pool,
            lambda: [not task.done(), thread.is_alive(), child.poll() is None],
        )
        stop.set()


async def stop_never():
    await asyncio.Event().wait()


class Busy(ProbeBase):
    async def run(self, input_data, **kwargs):
        pool, alive = await busy()
        helper = await asyncio.wrap_future(pool.submit(os.getpid))
        yield "value", [os.getpid(), helper, *alive()]
        await asyncio.sleep(input_data.seconds)


class Batcher:
    """Starts its task and its thread only when it is first used."""

    task = thread = None

    def use(self):
        if self.task is None:
            self.task = asyncio.create_task(stop_never())
            self.thread = threading.Thread(target=threading.Event().wait, daemon=True)
            self.thread.start()
        return self.task


@resource
def batcher():
    return Batcher()


# The same class, as if it were part of an installed library.
library = {"__name__": "some_pool.core", "asyncio": asyncio, "threading": threading}
exec(inspect.getsource(stop_never) + inspect.getsource(Batcher), library)


@resource
async def wrapped():
    return {"inner": [library["Batcher"]()]}


class Lazy(ProbeBase):
    async def run(self, input_data, **kwargs):
        tasks = [(await batcher()).use(), (await wrapped())["inner"][0].use()]
        if input_data.value == "stray":
            self.stray = asyncio.create_task(report_cancel())
        yield "value", [os.getpid(), *(task.done() for task in tasks)]
        await asyncio.sleep(input_data.seconds)


async def report_cancel():
    try:
        await stop_never()
    finally:
        note("stray cancelled")


passwords = []


@resource
async def database(credentials):
    password = credentials.password.get_secret_value()
    passwords.append(password)
    note(f"open {password}")
    yield password
    print("closing", password)
    note(f"close {password}")


@resource
def by_address(address):
    passwords.append(address)


class Query(ProbeBase):
    class Input(ProbeBase.Input):
        credentials: CredentialsMetaInput[Literal["acme"], Literal["user_password"]] = (
            CredentialsField()
        )

    async def run(self, input_data, *, credentials, **kwargs):
        if input_data.value == "by address":
            await by_address(f"db://app:{credentials.password.get_secret_value()}@localhost")
        else:
            await database(credentials)
        yield "pid", os.getpid()
        while input_data.gate and not is_open(input_data):
            await asyncio.sleep(0.01)


class Tell(ProbeBase):
    """It has no credentials of its own."""

    async def run(self, input_data, **kwargs):
        print(passwords[-1])
        yield "value", passwords[-1]
        raise ValueError(passwords[-1])


@resource
def stubborn():
    yield
    threading.Event().wait()


class Stubborn(ProbeBase):
    async def run(self, input_data, **kwargs):
        yield "value", await stubborn()
