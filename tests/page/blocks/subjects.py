"""Blocks with every kind of field and output that the page draws."""

import asyncio
import base64
import hashlib
import logging
import struct
import zlib
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

from pydantic import BaseModel, Field, SecretStr

from blockhost import (
    Block,
    BlockCategory,
    BlockCost,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    File,
    LongTextType,
    MediaFileType,
    NodeExecutionStats,
    SchemaField,
    cost,
)

MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b> **stars** [link](https://a.invalid)'


def png(width, height):
    def chunk(kind, data):
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    rows = b"".join(b"\0" + bytes([60, 110, y % 256]) * width for y in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    parts = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


class SubjectBase(Block):
    """Yields the fields that the input has set, so that a test sees what the page sent."""

    options = SimpleNamespace()

    class Input(BlockSchemaInput):
        pass

    class Output(BlockSchemaOutput):
        sent: Any = SchemaField(description="What the caller sent.")

    def __init__(self):
        schemas = {"input_schema": self.Input, "output_schema": self.Output}
        super().__init__(id=type(self).__name__.lower(), **schemas, **vars(self.options))

    async def run(self, input_data, **kwargs):
        yield "sent", input_data.model_dump(mode="json", exclude_unset=True)


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Line(BaseModel):
    item: str
    count: int = Field(1, ge=1)


class Address(BaseModel):
    city: str
    floor: int | None = None


class Card(BaseModel):
    kind: Literal["card"] = "card"
    number: str


class Invoice(BaseModel):
    kind: Literal["invoice"] = "invoice"
    days: int


class Part(BaseModel):
    name: str
    parts: "list[Part]" = []


ORDER = {
    "order_id": 9007199254740993,
    "address": {"city": "Oslo"},
    "lines": [{"item": "fig", "count": 2}, {"item": "plum"}],
    "payment": {"kind": "invoice", "days": 30},
    "labels": {"a.b/c": 1},
}


class OrderBlock(SubjectBase):
    options = SimpleNamespace(
        description="Takes an order with every kind of field.",
        categories={BlockCategory.DATA},
        test_input=ORDER,
    )

    class Input(BlockSchemaInput):
        note: LongTextType = SchemaField("", advanced=False, depends_on=["order_id"])
        order_id: int = SchemaField(description="The order's number.", placeholder="1042")
        address: Address = SchemaField()
        lines: list[Line] = SchemaField()
        payment: Card | Invoice = SchemaField(discriminator="kind")
        speed: Speed = SchemaField(Speed.SLOW)
        gift: bool = SchemaField(True)
        labels: dict[str, int] = SchemaField(default_factory=dict)
        size: int | str | None = SchemaField(None)
        place: tuple[float, float] | None = SchemaField(None)
        part: Part | None = SchemaField(None)
        tags: list[str] = SchemaField(["new"])
        greeting: str = SchemaField("Hello")
        internal: str = SchemaField("", hidden=True)


class EchoBlock(SubjectBase):
    class Input(BlockSchemaInput):
        value: Any = SchemaField()

    async def run(self, input_data, **kwargs):
        yield "sent", input_data.value


class Login(BaseModel):
    user: str
    password: SecretStr


class SendBlock(SubjectBase):
    options = SimpleNamespace(is_sensitive_action=True, categories={BlockCategory.COMMUNICATION})

    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput[Literal["mail", "chat", "fax"], Literal["api_key"]] = (
            CredentialsField(
                discriminator="by", discriminator_mapping={"a": "mail", "b": "chat", "c": "fax"}
            )
        )
        by: Literal["a", "b", "c"] = SchemaField("a", advanced=False)
        pin: str = SchemaField("", secret=True, advanced=False)
        logins: list[Login] = SchemaField(default_factory=list)
        value: Any = SchemaField(None)

    async def run(self, input_data, *, credentials, **kwargs):
        passwords = [login.password.get_secret_value() for login in input_data.logins]
        lengths = [len(secret) for secret in [input_data.pin, *passwords]]
        yield "sent", [credentials.id, lengths, input_data.value]


class PictureBlock(SubjectBase):
    options = SimpleNamespace(categories={BlockCategory.MULTIMEDIA})

    class Input(BlockSchemaInput):
        document: File = SchemaField()
        media: MediaFileType = SchemaField()
        raw: bytes = SchemaField()

    class Output(BlockSchemaOutput):
        sent: list[str] = SchemaField()
        stored: File = SchemaField()
        inline: str = SchemaField()
        raw: bytes = SchemaField()
        report: File = SchemaField()

    async def run(self, input_data, **kwargs):
        digest = hashlib.sha256(Path(input_data.document.path).read_bytes()).hexdigest()
        yield "sent", [input_data.document.name, digest, input_data.media, input_data.raw.decode()]
        yield "stored", File.from_bytes(png(30, 20), name="stored.png")
        yield "inline", "data:image/png;base64," + base64.b64encode(png(31, 20)).decode()
        yield "raw", png(32, 20)
        yield "report", File.from_bytes(b"<b>hello</b>", name="größe.html")


@cost(BlockCost(3))
class WaitBlock(SubjectBase):
    """Yields once, waits for a file to appear, and leaves a mark however it ends."""

    class Input(BlockSchemaInput):
        folder: str = SchemaField()

    async def run(self, input_data, **kwargs):
        try:
            logging.getLogger(__name__).warning("waiting for the file")
            yield "sent", "first"
            while not Path(input_data.folder, "go").exists():
                await asyncio.sleep(0.02)
            self.merge_stats(NodeExecutionStats(input_token_count=1200))
            yield "sent", "second"
        finally:
            Path(input_data.folder, "ended").touch()


class FloodBlock(SubjectBase):
    class Output(BlockSchemaOutput):
        number: int = SchemaField()
        word: str = SchemaField()

    async def run(self, input_data, **kwargs):
        for word in ("one ", "two"):
            yield "word", word
        for number in range(50_000):
            yield "number", number


class MarkupBlock(SubjectBase):
    options = SimpleNamespace(description=MARKUP)

    class Input(BlockSchemaInput):
        text: str = SchemaField(MARKUP, title=MARKUP, description=MARKUP, advanced=False)
        choice: Literal[MARKUP, "other"] = SchemaField("other", advanced=False)

    async def run(self, input_data, **kwargs):
        print(MARKUP)
        yield "sent", MARKUP
        yield "error", MARKUP
