"""Blocks that write down each of their runs in the folder that JOURNAL names."""

import asyncio
import json
import os
import random
from hashlib import sha256
from pathlib import Path
from typing import Any

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, RetryableError, limits

JOURNAL = Path(os.environ["JOURNAL"])


def note(book, **facts):
    with open(JOURNAL / book, "a") as file:
        file.write(json.dumps({"host": os.environ["HOST_NAME"], **facts}) + "\n")


class Act(Block):
    """Does what the plan says for each of its runs; past the plan's end it succeeds."""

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

    async def run(self, input_data, *, node_id, node_exec_id, execution_context, **kwargs):
        key = execution_context.idempotency_key
        note(input_data.book, node_id=node_id, node_exec_id=node_exec_id, key=key)
        attempt = len((JOURNAL / input_data.book).read_text().splitlines())
        match input_data.plan[attempt - 1 : attempt]:
            case ["transient"]:
                raise ConnectionError("the line dropped")
            case ["final"]:
                raise ValueError("no such account")
            case ["later"]:
                raise RetryableError("the quota is used up", retry_after=4321)
            case ["html"]:
                yield "value", {"page": "<&>" * 2**18}
            case ["many"]:
                for _ in range(200):
                    yield "value", "<" * 1000
            case ["measure"]:
                yield "value", sha256(json.dumps(input_data.value).encode()).hexdigest()
                return
            case ["gate"]:
                yield "value", "before"
                while not (JOURNAL / f"{input_data.book}.gate").exists():
                    await asyncio.sleep(0.02)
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


@limits(concurrency=1)
class LimitedAct(Act):
    pass


class Work(Block):
    def __init__(self):
        super().__init__(id="work", input_schema=BlockSchemaInput, output_schema=Act.Output)

    async def run(self, input_data, *, node_exec_id, **kwargs):
        note("work", node_exec_id=node_exec_id)
        # Mostly quick, so that calls arrive all the time, and some that span a host's drain.
        await asyncio.sleep(random.choices([0, 0.02, 0.5], [50, 48, 2])[0])
        yield "value", node_exec_id
