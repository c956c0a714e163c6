"""The tools that the official conformance suite calls, under the names that it expects."""

import asyncio

from blockhost import File

from .tools import PNG, PNG_URI, ToolBase, log


class test_simple_text(ToolBase):
    async def run(self, given, **_):
        yield "value", "Some text."


class test_image_content(ToolBase):
    async def run(self, given, **_):
        yield "file", File.from_bytes(PNG, name="dot.png")


class test_audio_content(ToolBase):
    async def run(self, given, **_):
        yield "file", File.from_bytes(b"RIFF\x04\0\0\0WAVE", name="silence.wav")


class test_embedded_resource(ToolBase):
    async def run(self, given, **_):
        yield "file", File.from_bytes(b"Some text.", name="notes.txt")


class test_multiple_content_types(ToolBase):
    async def run(self, given, **_):
        yield "value", PNG_URI
        yield "file", File.from_bytes(b"{}", name="data.json")


class test_tool_with_logging(ToolBase):
    async def run(self, given, **_):
        for step in ("started", "working", "finished"):
            log.info(step)
        yield "value", "done"


class test_error_handling(ToolBase):
    async def run(self, given, **_):
        yield "error", "This tool always fails."


class test_tool_with_progress(ToolBase):
    async def run(self, given, **_):
        for step in range(5):
            yield "value", step
            await asyncio.sleep(0.01)
