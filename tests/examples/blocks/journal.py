"""Blocks that write down each of their runs in the folder that JOURNAL names."""

import asyncio
import json
import os
import random
from pathlib import Path
from typing import Any

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput

JOURNAL = Path(os.environ["JOURNAL"])


def note(book, **facts):
    with open(JOURNAL / book, "a") as file:
        file.write(json.dumps({"host": os.environ["HOST_NAME"], **facts}) + "\n")


class Act(Block):
    """Does what the plan says for each attempt; past the plan's end it succeeds."""

    class Input(BlockSchemaInput):
        book: str
        plan: list[str] = []  # noqa: RUF012
        value: Any = None

    class Output(BlockSchemaOutput):
        value: Any

    sensitive = False

    def __init__(self):
        super().__init__(
            id=type(self).__name__,
            input_schema=self.Input,
            output_schema=self.Output,
            is_sensitive_action=self.sensitive,
        )

    async def run(self, input_data, *, node_id, node_exec_id, **kwargs):
        note(input_data.book, node_id=node_id, node_exec_id=node_exec_id)
        attempt = len((JOURNAL / input_data.book).read_text().splitlines())
        match input_data.plan[attempt - 1 : attempt]:
            case ["transient"]:
                raise ConnectionError("the line dropped")
            case ["final"]:
                raise ValueError("no such account")
            case ["large"]:
                yield "value", "x" * 2**21
            case ["silent"]:
                await asyncio.sleep(8)
            case ["chatty"]:
                for _ in range(80):
                    await asyncio.sleep(0.1)
                    yield "value", 0
            case ["hang"]:
                try:
                    await asyncio.Event().wait()
                finally:
                    note(input_data.book + ".stopped")
        yield "value", input_data.value


class SensitiveAct(Act):
    sensitive = True


class Work(Block):
    def __init__(self):
        super().__init__(id="work", input_schema=BlockSchemaInput, output_schema=Act.Output)

    async def run(self, input_data, *, node_exec_id, **kwargs):
        note("work", node_exec_id=node_exec_id)
        # Mostly quick, so that calls arrive all the time, and some that span a host's drain.
        await asyncio.sleep(random.choices([0, 0.02, 0.5], [50, 48, 2])[0])
        yield "value", node_exec_id
