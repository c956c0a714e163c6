"""The blocks that the scenarios run."""

import asyncio
import logging
import os
from pathlib import Path
from typing import Any, Literal

from blockhost import (
    Block,
    BlockCategory,
    BlockCost,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    File,
    RetryableError,
    SchemaField,
    cost,
)

logger = logging.getLogger(__name__)


class ValueOutput(BlockSchemaOutput):
    value: Any = SchemaField(description="Whatever the block has to say")


def describe(block, number, **settings):
    Block.__init__(
        block,
        id=f"c0f0c0f0-0000-4000-8000-{number:012}",
        description=block.__doc__,
        input_schema=getattr(block, "Input", BlockSchemaInput),
        output_schema=getattr(block, "Output", ValueOutput),
        **settings,
    )


class EchoBlock(Block):
    """Yields its input."""

    class Input(BlockSchemaInput):
        value: Any = SchemaField(description="Any JSON value", default=None)

    def __init__(self):
        describe(self, 1)

    async def run(self, input_data, **_):
        yield "value", input_data.value


class CountBlock(Block):
    """Yields the integers below a limit, on two pins."""

    class Input(BlockSchemaInput):
        limit: int = SchemaField(description="The first number not to yield")

    class Output(BlockSchemaOutput):
        even: int = SchemaField(description="An even number")
        odd: int = SchemaField(description="An odd number")

    def __init__(self):
        describe(self, 2, categories={BlockCategory.LOGIC})

    async def run(self, input_data, **_):
        for number in range(input_data.limit):
            yield "odd" if number % 2 else "even", number


@cost(BlockCost(3))
class DivideBlock(Block):
    """Divides integers."""

    class Input(BlockSchemaInput):
        a: int = SchemaField(description="The dividend")
        b: int = SchemaField(description="The divisor")

    def __init__(self):
        describe(self, 3, categories={BlockCategory.LOGIC})

    async def run(self, input_data, **_):
        print(f"dividing {input_data.a}")
        if input_data.b:
            yield "value", input_data.a // input_data.b
        else:
            yield "error", "the divisor is 0"


class RepeatBlock(Block):
    """Yields one long text, then a short one."""

    class Input(BlockSchemaInput):
        text: str = SchemaField(description="What to repeat")
        times: int = SchemaField(description="How often")

    def __init__(self):
        describe(self, 4)

    async def run(self, input_data, **_):
        yield "value", input_data.text * input_data.times
        yield "value", "end"


class WaitBlock(Block):
    """Yields, waits for a file named gate, and yields again. It records in files how it ended."""

    class Input(BlockSchemaInput):
        folder: str = SchemaField(description="Where the files are")
        after: str = SchemaField(description="Only wait for this other file", default="")

    def __init__(self):
        describe(self, 5)

    async def run(self, input_data, **_):
        folder = Path(input_data.folder)
        if input_data.after:
            await until_exists(folder / input_data.after)
            return
        fate = "cancelled"
        try:
            (folder / "started").touch()
            yield "value", "before"
            await until_exists(folder / "gate")
            fate = "finished"
            yield "value", "after"
        finally:
            (folder / fate).touch()


async def until_exists(path):
    while not path.exists():
        await asyncio.sleep(0.02)


class FailBlock(Block):
    """Yields once, and then fails."""

    class Input(BlockSchemaInput):
        how: Literal["raise", "disconnect", "busy", "wrong_pin", "crash"] = SchemaField(
            description="How"
        )

    def __init__(self):
        describe(self, 6)

    async def run(self, input_data, **_):
        yield "value", "before"
        match input_data.how:
            case "raise":
                raise KeyError("größe 🧱")
            case "disconnect":
                raise ConnectionError("the service hung up")
            case "busy":
                raise RetryableError("the service is busy", retry_after=7.25)
            case "wrong_pin":
                yield "undeclared", 1
            case "crash":
                os._exit(3)


class LogBlock(Block):
    """Logs at each level."""

    def __init__(self):
        describe(self, 7)

    async def run(self, input_data, **_):
        logger.debug("detail")
        logger.info("größe 🧱")
        yield "value", 1
        logger.warning("odd")
        logger.error("bad")


class ContextBlock(Block):
    """Yields what it was told about its run."""

    def __init__(self):
        describe(self, 8)

    async def run(self, input_data, *, execution_context, **keywords):
        names = ["graph_id", "graph_version", "node_id", "graph_exec_id", "node_exec_id", "user_id"]
        yield "value", [*(keywords[name] for name in names), execution_context.user_timezone]


class KeyBlock(Block):
    """Shows that it got its key, and then leaks it."""

    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput[Literal["example"], Literal["api_key", "oauth2"]] = (
            CredentialsField(description="The key")
        )

    def __init__(self):
        describe(self, 9)

    async def run(self, input_data, *, credentials, **_):
        key = credentials.api_key.get_secret_value()
        yield "value", key[::-1]
        yield "value", key


class SensitiveBlock(Block):
    """Needs approval."""

    def __init__(self):
        describe(self, 10, is_sensitive_action=True)

    async def run(self, input_data, **_):
        yield "value", "done"


class DisabledBlock(Block):
    """Never runs."""

    def __init__(self):
        describe(self, 11, disabled=True)

    async def run(self, input_data, **_):
        yield "value", "done"


class CopyBlock(Block):
    """Yields the file that it is given, under another name."""

    class Input(BlockSchemaInput):
        file: File = SchemaField(description="Any file")

    class Output(BlockSchemaOutput):
        file: File = SchemaField(description="The same bytes")

    def __init__(self):
        describe(self, 12)

    async def run(self, input_data, **_):
        yield "file", File.from_path(input_data.file.path, name=f"copy of {input_data.file.name}")


class StepBlock(Block):
    """Yields numbered texts, and may wait for a file named gate. It notes each start in a file."""

    class Input(BlockSchemaInput):
        folder: str = SchemaField(description="Where the files are")
        steps: int = SchemaField(description="How many texts to yield", default=4)
        width: int = SchemaField(description="The length of each text", default=1)
        gate_before: int = SchemaField(description="The step that waits for the gate", default=-1)

    def __init__(self):
        describe(self, 13)

    async def run(self, input_data, **_):
        folder = Path(input_data.folder)
        with open(folder / "journal", "a") as journal:
            journal.write("began\n")
        for step in range(input_data.steps):
            if step == input_data.gate_before:
                await until_exists(folder / "gate")
            yield "value", str(step).rjust(input_data.width, ".")
        (folder / "finished").touch()
