"""Named like a module of the standard library, which it must not hide."""

import io
from pathlib import Path

from backend.blocks._base import Block, BlockSchema, BlockSchemaInput, BlockType
from backend.data.block import BlockInput, BlockOutput
from backend.data.execution import ExecutionContext
from backend.data.model import SchemaField
from backend.util import text
from backend.util.file import (
    MediaFileType,
    get_exec_file_path,
    get_mime_type,
    parse_data_uri,
    resolve_media_content,
    store_media_file,
)
from backend.util.truncate import truncate
from backend.util.type import LongTextType, ShortTextType


class FillFileBlock(Block):
    class Input(BlockSchemaInput):
        file: MediaFileType = SchemaField()
        name: ShortTextType = SchemaField()

        @classmethod
        def validate_data(cls, data: BlockInput, exclude_fields=None):
            data.setdefault("name", "<nobody>")
            return super().validate_data(data, exclude_fields=exclude_fields)

    class Output(BlockSchema):
        text: LongTextType = SchemaField()

    def __init__(self):
        super().__init__(
            id="0b6f4a52-0a0e-4c53-8d55-6d0f6b1c0005",
            input_schema=self.Input,
            output_schema=self.Output,
            block_type=BlockType.OUTPUT,
            test_input={"file": "data:text/plain;base64,SGkge3tuYW1lfX0="},
            test_output=[("text", "Hi &lt;nobody&gt;"), ("types", ("text/plain", "text/plain"))],
        )

    async def run(
        self, input_data: Input, *, execution_context: ExecutionContext, graph_exec_id, **kwargs
    ) -> BlockOutput:
        name = await store_media_file(
            file=input_data.file,
            execution_context=execution_context,
            return_format="for_local_processing",
        )
        template = io.StringIO(Path(get_exec_file_path(graph_exec_id, name)).read_text()).read()
        filled = await text.TextFormatter().format_string(template, {"name": input_data.name})
        yield "text", LongTextType(truncate(filled, 100))
        uri = await resolve_media_content(
            input_data.file, execution_context, return_format="for_external_api"
        )
        yield "types", (get_mime_type(name), parse_data_uri(uri)[0])
