"""Builds blocks for the tests of the author's tools, and runs those tools."""

import os
import subprocess
import sys
import textwrap
import uuid
from typing import Any

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, SchemaField

HEADER = """\
import asyncio, os, re, sys, time
from typing import Any, Literal
from backend.blocks._base import *
from backend.data.model import *
"""


class Echo(Block):
    class Input(BlockSchemaInput):
        value: Any = SchemaField(default="default")

    class Output(BlockSchemaOutput):
        value: Any = SchemaField()
        number: int = SchemaField()

    def __init__(self, **arguments):
        super().__init__(id="echo", input_schema=self.Input, output_schema=self.Output, **arguments)

    async def run(self, input_data, **kwargs):
        yield "value", input_data.value


def source(name, run='yield "value", 1', *, inputs="pass", outputs="", extra="", **arguments):
    """A class that meets the checklist, until an argument replaces (or with None, drops) a part."""
    signature = arguments.pop("signature", "async def run(self, input_data, **kwargs)")
    base = arguments.pop("base", "Block")
    arguments = {
        "id": repr(str(uuid.uuid5(uuid.NAMESPACE_OID, name))),
        "description": '"Does a thing."',
        "categories": "{BlockCategory.TEXT}",
        "input_schema": "self.Input",
        "output_schema": "self.Output",
        "test_input": "{}",
        "test_output": '[("value", 1)]',
    } | arguments
    passed = "".join(f"\n{' ' * 12}{key}={text}," for key, text in arguments.items() if text)
    return f"""
class {name}({base}):
    class Input(BlockSchemaInput):
{_indented(inputs, 8)}
    class Output(BlockSchemaOutput):
        value: Any = SchemaField(description="The value.")
{_indented(outputs, 8)}
    def __init__(self):
        super().__init__({passed}
        )
{_indented(extra, 4)}
    {signature}:
{_indented(run, 8)}
"""


def _indented(text, width):
    return textwrap.indent(textwrap.dedent(text).strip(), " " * width)


def command(module, *arguments, cwd=None, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("BLOCKHOST_", "PYTEST_"))}
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=cwd,
        env=inherited | variables,
        capture_output=True,
        text=True,
        timeout=150,
    )


def pytest_in(folder, *arguments):
    """With only the plugins that are needed, since the others take a second to load."""
    plugins = ["-p", "blockhost", "-p", "asyncio", "-p", "no:cacheprovider"]
    return command("pytest", *plugins, *arguments, cwd=folder, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
