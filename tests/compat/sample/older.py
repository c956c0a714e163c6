from backend.data.block import Block, BlockCategory, BlockOutput, BlockSchema, get_block
from backend.data.model import SchemaField
from backend.util.json import json


class OlderBlock(Block):
    class Input(BlockSchema):
        values: list[int] = SchemaField()

    class Output(BlockSchema):
        text: str = SchemaField()
        error: str = SchemaField()

    def __init__(self):
        super().__init__(
            id="0b6f4a52-0a0e-4c53-8d55-6d0f6b1c0007",
            categories={BlockCategory.BASIC},
            input_schema=OlderBlock.Input,
            output_schema=OlderBlock.Output,
            test_input=[{"values": [1, 2]}, {"values": []}],
            test_output=[("text", "OlderBlock [1, 2] UTC"), ("text", "OlderBlock [] UTC")],
        )

    def run(self, input_data: Input, *, user_context, **kwargs) -> BlockOutput:
        name = get_block(self.id).name
        yield "text", f"{name} {json.dumps(input_data.values)} {user_context.timezone}"
