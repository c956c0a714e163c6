"""Blocks that take and yield files."""

import asyncio
import hashlib
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from pydantic import BaseModel, field_validator

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    File,
    SchemaField,
    store_media_file,
)


class _Block(Block):
    def __init__(self):
        super().__init__(id=self.name, input_schema=self.Input, output_schema=self.Output)


def facts(file):
    with file.open() as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()
    return {
        "name": file.name,
        "media_type": file.media_type,
        "size": file.size,
        "sha256": digest,
        "path": str(file.path),
    }


class Inspect(_Block):
    class Input(BlockSchemaInput):
        file: File = SchemaField()
        do: str = SchemaField(default="")
        gate: str = SchemaField(default="")

    class Output(BlockSchemaOutput):
        facts: dict = SchemaField()
        file: File = SchemaField()

    async def run(self, given, **kwargs):
        yield "facts", await asyncio.to_thread(facts, given.file)
        if given.do == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if given.do == "scribble":
            before = given.file.path.stat()
            with given.file.open("r+b") as opened:
                opened.write(b"X")
            os.utime(given.file.path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if given.do == "rewrite":
            given.file.path.touch()
        if given.do:
            yield "file", given.file
        while given.gate and not os.path.exists(given.gate):
            await asyncio.sleep(0.01)


class Page(BaseModel):
    title: str = ""
    scan: File
    extra: File | str | None = None


class Nest(_Block):
    class Input(BlockSchemaInput):
        pages: list[Page] = SchemaField(default_factory=list)
        named: dict[str, list[File]] = SchemaField(default_factory=dict)
        cover: File | None = SchemaField(default=None)

    class Output(BlockSchemaOutput):
        pages: list[Page] = SchemaField()
        named: dict[str, list[File]] = SchemaField()
        cover: File | None = SchemaField()

    async def run(self, given, **kwargs):
        yield "pages", given.pages
        yield "named", given.named
        yield "cover", given.cover


class OnlyPdf(_Block):
    class Input(BlockSchemaInput):
        files: list[File] = SchemaField()

        @field_validator("files")
        @classmethod
        def check(cls, files):
            if any(file.path.read_bytes()[:4] != b"%PDF" for file in files):
                raise ValueError("not a PDF")
            return files

    class Output(BlockSchemaOutput):
        count: int = SchemaField()

    async def run(self, given, **kwargs):
        yield "count", len(given.files)


class Make(_Block):
    class Input(BlockSchemaInput):
        do: str = SchemaField()
        name: str = SchemaField(default="made.txt")
        size: int = SchemaField(default=3)

    class Output(BlockSchemaOutput):
        file: File = SchemaField()
        anything: Any = SchemaField()

    def run(self, given, **kwargs):
        if given.do == "bytes":
            yield "file", File.from_bytes(b"x" * given.size, name=given.name)
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "page.txt")
            for text in ("one", "two"):
                path.write_text(text)
                file = File.from_path(path)
                if given.do == "vanish":
                    path.unlink()
                yield "file", str(path) if given.do == "string" else file


class Undeclared(_Block):
    Input = BlockSchemaInput

    class Output(BlockSchemaOutput):
        anything: Any = SchemaField()

    async def run(self, given, **kwargs):
        yield "anything", {"file": File.from_bytes(b"")}


class Delegate(_Block):
    class Input(BlockSchemaInput):
        source: str = SchemaField()

    class Output(BlockSchemaOutput):
        file: File = SchemaField()

    async def run(self, given, **kwargs):
        outputs = [v async for _, v in Inspect().execute({"file": given.source, "do": "scribble"})]
        yield "file", outputs[-1]


class Media(_Block):
    class Input(BlockSchemaInput):
        source: str = SchemaField()

    class Output(BlockSchemaOutput):
        uri: str = SchemaField()

    async def run(self, given, execution_context, **kwargs):
        stored = store_media_file(given.source, execution_context, return_format="for_block_output")
        yield "uri", await stored


class Surroundings(_Block):
    Input = BlockSchemaInput

    class Output(BlockSchemaOutput):
        modules: list[str] = SchemaField()
        variables: dict[str, str] = SchemaField()

    async def run(self, given, **kwargs):
        yield "modules", list(sys.modules)
        yield "variables", dict(os.environ)
