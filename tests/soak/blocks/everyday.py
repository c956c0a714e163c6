"""The soak's blocks. Each writes a line to the journal as it begins, and then shows one habit.

A run that is given a gate leaves its habit out. It yields its number, and waits for that file.
"""

import asyncio
import contextlib
import io
import logging
import os
import sys
import time
import uuid
from typing import Any

from pydantic import model_validator

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, SchemaField, limits

FOLDER = os.environ["SOAK_FOLDER"]
_journal = os.open(f"{FOLDER}/journal", os.O_WRONLY | os.O_APPEND)
_tasks = set()


def note(event, given):
    """Appends a line with one system call, so that it is whole even if the worker is killed."""
    os.write(_journal, b"%s %d %d %f\n" % (event, given.number, os.getpid(), time.monotonic()))


class SoakBase(Block):
    class Input(BlockSchemaInput):
        number: int = SchemaField(description="Tells this run from every other.")
        count: int = SchemaField(default=1)
        seconds: float = SchemaField(default=0)
        text: str = SchemaField(default="")
        gate: str = SchemaField(default="")

    class Output(BlockSchemaOutput):
        value: Any = SchemaField()

    def __init__(self):
        super().__init__(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, type(self).__name__)),
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, given, **kwargs):
        note(b"began", given)
        yield "value", given.number
        if given.gate:
            while not os.path.exists(given.gate):
                await asyncio.sleep(0.05)
        else:
            async for output in self.habit(given):
                yield output


class Tiny(SoakBase):
    async def habit(self, given):
        yield "value", "end"


class Count(SoakBase):
    async def habit(self, given):
        for index in range(given.count):
            if given.seconds:
                await asyncio.sleep(given.seconds)
            yield "value", [given.number, index]


class Fail(SoakBase):
    async def habit(self, given):
        yield "error", "as asked"


class Talk(SoakBase):
    async def habit(self, given):
        print("printed", given.number)
        logging.getLogger("talk").info("logged %d", given.number)
        await asyncio.to_thread(print, "threaded", given.number)
        yield "value", "end"


class BlockBriefly(SoakBase):
    async def habit(self, given):
        time.sleep(given.seconds)
        yield "value", "end"


class KeepStalling(BlockBriefly):
    """A block of its own, because the host judges each block by its own runs."""


class StallOnce(SoakBase):
    is_set_up = False

    async def habit(self, given):
        if not StallOnce.is_set_up:
            time.sleep(0.4)
            StallOnce.is_set_up = True
        yield "value", "end"


class ImportLazily(SoakBase):
    async def habit(self, given):
        from . import _slow_library  # noqa: F401

        yield "value", "end"


class CheckSlowly(Tiny):
    """Leaves time for a timeout or a cancel between a worker's taking the run and its start."""

    class Input(SoakBase.Input):
        @model_validator(mode="after")
        def take_time(self):
            time.sleep(self.seconds)
            return self


class Large(SoakBase):
    async def habit(self, given):
        yield "value", given.text * given.count


class PlainDef(SoakBase):
    def run(self, given, **kwargs):
        note(b"began", given)
        yield "value", given.number
        if given.gate:
            while not os.path.exists(given.gate):
                time.sleep(0.05)
        else:
            time.sleep(given.seconds)
            yield "value", "end"


class LeaveTask(SoakBase):
    async def habit(self, given):
        async def act():
            while True:
                note(b"acted", given)
                await asyncio.sleep(0.02)

        _tasks.add(task := asyncio.create_task(act()))
        task.add_done_callback(_tasks.discard)
        await asyncio.shield(task)
        yield "value", "never"


class ChangeFolder(SoakBase):
    async def habit(self, given):
        os.chdir(FOLDER)
        await asyncio.sleep(0.002)
        yield "value", "end"


class LeakDescriptors(SoakBase):
    async def habit(self, given):
        for _ in range(given.count):
            os.open(f"{FOLDER}/leaked", os.O_RDONLY | os.O_CREAT)
        yield "value", "end"


class Redirect(SoakBase):
    async def habit(self, given):
        with contextlib.redirect_stdout(io.StringIO()):
            print(given.number)
            await asyncio.sleep(0.01)
            captured = sys.stdout.getvalue()
        yield "value", captured


class NewInput(Tiny):
    def __init__(self):
        class Input(SoakBase.Input):
            pass

        self.Input = Input
        super().__init__()


@limits(concurrency=3, rate="200/s", timeout=60)
class Limited(Count):
    pass


class CountTasks(SoakBase):
    """Measures its worker between rounds. It is not part of the load, so it writes no line."""

    async def run(self, given, **kwargs):
        yield "value", len(asyncio.all_tasks())
