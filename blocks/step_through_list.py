"""A block that streams: each `yield` reaches the caller as it happens."""

from typing import Any

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    SchemaField,
)


class StepThroughListBlock(Block):
    class Input(BlockSchemaInput):
        items: list[Any] = SchemaField(description="The values to step through.")

    class Output(BlockSchemaOutput):
        item: Any = SchemaField(description="Each value, in order.")
        index: int = SchemaField(description="The position of the item just sent, from 0.")

    def __init__(self) -> None:
        super().__init__(
            id="22fa0012-67c9-49ae-9c26-093cf145fda8",
            description="Streams the items of a list, each followed by its index.",
            categories={BlockCategory.LOGIC},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"items": ["first", {"n": 2}]},
            test_output=[("item", "first"), ("index", 0), ("item", {"n": 2}), ("index", 1)],
        )

    async def run(self, input_data: Input, **kwargs: Any) -> BlockOutput:
        for index, item in enumerate(input_data.items):
            yield "item", item
            yield "index", index
