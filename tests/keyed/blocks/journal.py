"""Blocks that note each time they begin and end, and wait for a file when they are told to."""

import asyncio
import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SecretStr

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    SchemaField,
    limits,
    state,
)


class Login(BaseModel):
    name: str
    password: SecretStr


class Steps(Block):
    """Each step is a value to yield, or an object that names one thing to do."""

    class Input(BlockSchemaInput):
        folder: str = SchemaField()
        steps: list[Any] = SchemaField(default_factory=list)
        note: Any = SchemaField(default=None)
        pin: str = SchemaField(default="", secret=True)
        logins: list[Login] | None = SchemaField(default=None)
        credentials: CredentialsMetaInput = CredentialsField(default=None)

    class Output(BlockSchemaOutput):
        value: Any = SchemaField()

    def __init__(self):
        super().__init__(id=f"{self.name}-id", input_schema=self.Input, output_schema=self.Output)

    async def run(self, given, execution_context, credentials=None, **kwargs):
        def note(event):
            with open(Path(given.folder, "journal"), "a") as journal:
                journal.write(f"{event} {execution_context.idempotency_key!r}\n")

        note("began")
        try:
            for step in given.steps:
                match step:
                    case {"wait": name}:
                        while not Path(given.folder, name).exists():
                            await asyncio.sleep(0.01)
                    case {"count": count}:
                        for number in range(count):
                            yield "value", number
                    case {"text": size, "times": times}:
                        for number in range(times):
                            yield "value", str(number % 10) * size
                    case {"print": text}:
                        print(text)
                    case {"fail": message}:
                        raise ValueError(message)
                    case {"exit": status}:
                        os._exit(status)
                    case {"tell": "context"}:
                        context = execution_context
                        yield "value", [context.idempotency_key, context.batch_index]
                    case {"tell": "secret"}:
                        yield "value", credentials.api_key.get_secret_value()
                    case {"set": key, "to": value}:
                        await state.set(key, value)
                    case {"set": key, "size": size}:
                        await state.set(key, "x" * size)
                    case {"get": key}:
                        yield "value", await state.get(key)
                    case {"delete": key}:
                        await state.delete(key)
                    case _:
                        yield "value", step
        finally:
            note("ended")


@limits(concurrency=1)
class OneAtATime(Steps):
    pass
