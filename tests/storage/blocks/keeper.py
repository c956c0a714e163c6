"""A block that uses its state in the way that its input names."""

import asyncio
import multiprocessing
import os
from typing import Any

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    SchemaField,
    state,
)

leftovers = []


class Keeper(Block):
    class Input(BlockSchemaInput):
        do: str = SchemaField()
        key: str = SchemaField()
        value: Any = SchemaField(default=None)
        credentials: CredentialsMetaInput = CredentialsField(default=None)

    class Output(BlockSchemaOutput):
        value: Any = SchemaField()

    def __init__(self):
        super().__init__(id=self.name, input_schema=self.Input, output_schema=self.Output)

    async def run(self, given, credentials=None, **kwargs):
        secret = credentials and credentials.api_key.get_secret_value()
        if given.do == "hang":
            try:
                yield "value", "waiting"
                await asyncio.Event().wait()
            finally:
                await state.set(given.key, "cleaned up")
        yield "value", await getattr(self, given.do)(given.key, secret or given.value)

    async def get(self, key, value):
        return await state.get(key, "nothing")

    async def set(self, key, value):
        await state.set(key, value)

    async def delete(self, key, value):
        await state.delete(key)

    async def as_key(self, key, value):
        await state.set(f"cache/{value}", 1)

    async def blocking(self, key, value):
        state.get_sync(key)

    async def nested(self, key, value):
        return await Keeper().run_once(self.Input(do="get", key=key), "value", user_id="other")

    async def many(self, key, value):
        await state.set(key, "x" * (2**20 - 2))
        impatient = [asyncio.create_task(state.get(key)) for _ in range(20)]
        await asyncio.sleep(0)
        for task in impatient:
            task.cancel()
        return sum(map(len, await asyncio.gather(*(state.get(key) for _ in range(20)))))

    async def die(self, key, value):
        leftovers.append(asyncio.create_task(state.set(key, value)))
        await asyncio.sleep(0)
        os._exit(1)

    async def leave(self, key, value):
        async def later():
            await gate.wait()
            await state.set(key, "late")

        gate = asyncio.Event()
        leftovers.append((gate, asyncio.create_task(later())))

    async def collect(self, key, value):
        gate, task = leftovers.pop()
        gate.set()
        await task

    async def fork(self, key, value):
        def child():
            try:
                state.set_sync(key, 1)
            except state.StateError as error:
                os._exit(7 if "child process" in str(error) else 1)

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        await asyncio.to_thread(process.join)
        return process.exitcode


class SyncKeeper(Keeper):
    def run(self, given, **kwargs):
        state.set_sync(given.key, given.value)
        yield "value", state.get_sync(given.key)
        state.delete_sync(given.key)
        yield "value", state.get_sync(given.key, "nothing")
