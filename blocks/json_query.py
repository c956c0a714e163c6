"""A block that wraps a library, and imports it only when it runs."""

from typing import Any

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    SchemaField,
)


class JsonQueryBlock(Block):
    class Input(BlockSchemaInput):
        data: Any = SchemaField(description="The JSON value to query.")
        query: str = SchemaField(
            description="A JMESPath expression. @ is the whole value.",
            placeholder="orders[?paid].id",
        )

    class Output(BlockSchemaOutput):
        result: Any = SchemaField(description="What the query selects, or null if nothing.")

    def __init__(self) -> None:
        super().__init__(
            id="437bbd47-f6b4-4365-a679-878c5140fff3",
            description="Selects and reshapes parts of a JSON value with a JMESPath query.",
            categories={BlockCategory.DATA},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={
                "data": {"orders": [{"id": 9007199254740993, "paid": True}, {"id": 7}]},
                "query": "orders[?paid].id",
            },
            test_output=("result", [9007199254740993]),
        )

    async def run(self, input_data: Input, **kwargs: Any) -> BlockOutput:
        import jmespath

        try:
            result = jmespath.search(input_data.query, input_data.data)
        except (ValueError, TypeError) as error:
            # A ValueError tells the caller that the fault is in the input, not in the block.
            raise ValueError(f"The query failed: {error}") from error
        yield "result", result
