"""The smallest kind of block: typed inputs, a few outputs and a fixture."""

from typing import Any

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    SchemaField,
)


class TextStatisticsBlock(Block):
    class Input(BlockSchemaInput):
        text: str = SchemaField(description="The text to measure.")

    class Output(BlockSchemaOutput):
        words: int = SchemaField(description="Runs of characters between white space.")
        characters: int = SchemaField(description="Unicode code points, white space included.")
        lines: int = SchemaField(description="Lines. A final line break starts no new one.")

    def __init__(self) -> None:
        super().__init__(
            id="a59bc043-c583-424f-83fc-16acf40d0619",
            description="Counts the words, characters and lines of a text.",
            categories={BlockCategory.TEXT},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"text": "One fish,\ntwo fish\n"},
            test_output=[("words", 4), ("characters", 19), ("lines", 2)],
        )

    async def run(self, input_data: Input, **kwargs: Any) -> BlockOutput:
        # A byte-order mark belongs to the file that the text came from.
        text = input_data.text.removeprefix("\ufeff")
        yield "words", len(text.split())
        yield "characters", len(text)
        yield "lines", len(text.splitlines())
