"""A block built on one of the SDK's helpers."""

from typing import Any

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    SchemaField,
    TextFormatter,
)


class TemplateBlock(Block):
    class Input(BlockSchemaInput):
        template: str = SchemaField(
            description="A Jinja template.", placeholder="Hello, {{ name }}!"
        )
        values: dict[str, Any] = SchemaField(
            description="The names that the template can use.", default_factory=dict, advanced=False
        )
        escape_html: bool = SchemaField(description="Escape values for HTML.", default=False)
        strict: bool = SchemaField(
            description="Fail on an undefined name instead of leaving a gap.", default=True
        )

    class Output(BlockSchemaOutput):
        text: str = SchemaField(description="The rendered template.")

    def __init__(self) -> None:
        super().__init__(
            id="ec277cdc-791d-4dd2-a65c-72018c45282c",
            description="Fills in a Jinja template, in a sandbox.",
            categories={BlockCategory.TEXT},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={
                "template": "{{ name }} ordered {{ dishes | join(' & ') }}.",
                "values": {"name": "Table 4", "dishes": ["soup", "bread"]},
            },
            test_output=("text", "Table 4 ordered soup & bread."),
        )

    async def run(self, input_data: Input, **kwargs: Any) -> BlockOutput:
        formatter = TextFormatter(
            autoescape=input_data.escape_html, strict=input_data.strict, keep_trailing_newline=True
        )
        yield "text", await formatter.format_string(input_data.template, input_data.values)
