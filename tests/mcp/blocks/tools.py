"""Blocks that put the MCP adapter's conversions and guards to work."""

import asyncio
import base64
import logging
import os
import subprocess
import uuid
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    BlockType,
    CredentialsField,
    CredentialsMetaInput,
    File,
    SchemaField,
)

log = logging.getLogger(__name__)

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP4z8DwHwAFAAH/VscvDQAAAABJRU5ErkJggg=="
)
PNG_URI = "data:image/png;base64," + base64.b64encode(PNG).decode()


class ToolBase(Block):
    """A block for a test."""

    options = {}  # noqa: RUF012

    class Input(BlockSchemaInput):
        value: Any = SchemaField(default=None)

    class Output(BlockSchemaOutput):
        value: Any = SchemaField(description="Anything")
        file: File = SchemaField(description="A file")

    def __init__(self):
        super().__init__(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, type(self).__name__)),
            description=type(self).__doc__ or ToolBase.__doc__,
            input_schema=self.Input,
            output_schema=self.Output,
            **self.options,
        )


class Echo(ToolBase):
    """Yields each item."""

    async def run(self, given, **_):
        for item in given.value or ():
            yield "value", item


class Decimals(ToolBase):
    async def run(self, given, **_):
        for text in given.value:
            yield "value", {"amount": Decimal(text)}


class Fails(ToolBase):
    async def run(self, given, **_):
        yield "value", "so far"
        raise ValueError("the kettle is empty")


class Noisy(ToolBase):
    def run(self, given, **_):
        log.debug("a detail")
        log.warning("a warning")
        print('{"jsonrpc":"2.0","id":1,"result":{}}')
        os.write(1, b"raw bytes\n")
        subprocess.run(["echo", "a child"], check=True)
        yield "value", "done"


class Waits(ToolBase):
    async def run(self, given, **_):
        try:
            log.warning("waiting")
            yield "value", "begun"
            await asyncio.Event().wait()
        finally:
            os.mkdir(given.value)


class Endless(ToolBase):
    async def run(self, given, **_):
        while True:
            yield "value", "x" * 100_000


class Files(ToolBase):
    async def run(self, given, **_):
        for name, text, times in given.value:
            data = PNG if text is None else text.encode() * times
            yield "file", File.from_bytes(data, name=name)


class Measures(ToolBase):
    class Input(BlockSchemaInput):
        file: File = SchemaField(description="The file to measure")

    async def run(self, given, **_):
        yield "value", given.file.size


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


class Typed(ToolBase):
    class Output(BlockSchemaOutput):
        tree: Tree = SchemaField()
        when: datetime = SchemaField()
        pair: tuple[int, str] = SchemaField()
        # JavaScript cannot compile this pattern.
        word: str = SchemaField(json_schema_extra={"pattern": "(?i)^H"})
        maybe: int | None = SchemaField()

    async def run(self, given, **_):
        yield "tree", Tree(name="root", children=[Tree(name="leaf")])
        yield "when", datetime(2020, 1, 2, 3, 4, 5)
        yield "pair", (1, "a")
        yield "word", "héllo"
        yield "maybe", None


class Unchecked(ToolBase):
    options = {"block_type": BlockType.OUTPUT}  # noqa: RUF012

    class Output(BlockSchemaOutput):
        number: int = SchemaField()

    async def run(self, given, **_):
        yield "number", "no number"
        yield "undeclared", 1


class Signs(ToolBase):
    class Input(ToolBase.Input):
        credentials: CredentialsMetaInput = CredentialsField()

    class Output(ToolBase.Output):
        state: Literal["first-secret", "other"] = SchemaField()

    async def run(self, given, *, credentials, **_):
        key = credentials.api_key.get_secret_value()
        if given.value == "fail":
            log.warning("using %s with %s", credentials.id, key)
            raise ValueError(f"{credentials.id} was refused: {key}")
        if given.value == "leak":
            yield "state", key
        yield "value", key[:5]


class Unbound(Signs):
    pass


class Misbound(Signs):
    pass


class Optionally(ToolBase):
    class Input(ToolBase.Input):
        credentials: CredentialsMetaInput = CredentialsField(default={})

    async def run(self, given, **keywords):
        yield "value", "credentials" in keywords


class Picks(ToolBase):
    class Input(BlockSchemaInput):
        document: dict = SchemaField(
            json_schema_extra={
                "auto_credentials": {"provider": "acme", "type": "api_key"},
                "properties": {"_credentials_id": {"type": "string"}, "name": {"type": "string"}},
                "required": ["_credentials_id", "name"],
            }
        )

    async def run(self, given, *, credentials, **_):
        key = credentials.api_key.get_secret_value()
        yield "value", {**given.document, "_credentials_id": credentials.id, "key": key[:5]}


class Approved(Echo):
    options = {"is_sensitive_action": True}  # noqa: RUF012


class Unapproved(Approved):
    pass


class Disabled(Echo):
    options = {"disabled": True}  # noqa: RUF012


class hidden(Echo):
    pass


class Größe(Echo):
    pass


# A file that makes a block for each operation of an API can give them such names.
Generated = type("Get-weather.v2", (Echo,), {"__module__": __name__})
