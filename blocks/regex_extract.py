"""An exclusive block: each run has a worker to itself, because it may compute for very long."""

import re
from itertools import islice
from typing import Any

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    SchemaField,
)


class RegexExtractBlock(Block):
    # A pattern can backtrack for hours, and only killing the worker stops it.
    exclusive = True

    class Input(BlockSchemaInput):
        text: str = SchemaField(description="The text to search.")
        pattern: str = SchemaField(
            description="A Python regular expression.", placeholder=r"#(?P<number>\d+)"
        )
        ignore_case: bool = SchemaField(description="Match in either case.", default=False)
        multiline: bool = SchemaField(description="Let ^ and $ match at each line.", default=False)
        dot_all: bool = SchemaField(description="Let . match line breaks too.", default=False)
        max_matches: int | None = SchemaField(
            description="Stop after this many matches.", default=None, ge=1, le=2**31 - 1
        )

    class Output(BlockSchemaOutput):
        match: str = SchemaField(description="The text of each match.")
        groups: dict[str, str | None] = SchemaField(
            description="After each match, if the pattern has groups: each by its name, or "
            "else by its number. A group that took no part is null."
        )
        count: int = SchemaField(description="Last, the number of matches.")

    def __init__(self) -> None:
        super().__init__(
            id="2477c6e3-e24d-41c1-9589-13e2389477cb",
            description="Streams the matches of a regular expression, with their groups.",
            categories={BlockCategory.TEXT},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"text": "Fixes #12 and #345.", "pattern": r"#(?P<number>\d+)"},
            test_output=[
                ("match", "#12"),
                ("groups", {"number": "12"}),
                ("match", "#345"),
                ("groups", {"number": "345"}),
                ("count", 2),
            ],
        )

    async def run(self, input_data: Input, **kwargs: Any) -> BlockOutput:
        pattern = _compile(input_data)
        names = {number: name for name, number in pattern.groupindex.items()}
        count = 0
        for match in islice(pattern.finditer(input_data.text), input_data.max_matches):
            count += 1
            yield "match", match[0]
            if pattern.groups:
                groups = enumerate(match.groups(), start=1)
                yield "groups", {names.get(number, str(number)): text for number, text in groups}
        yield "count", count


def _compile(input_data: RegexExtractBlock.Input) -> re.Pattern[str]:
    flags = (
        (re.IGNORECASE if input_data.ignore_case else 0)
        | (re.MULTILINE if input_data.multiline else 0)
        | (re.DOTALL if input_data.dot_all else 0)
    )
    try:
        return re.compile(input_data.pattern, flags)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"The pattern is not a valid regular expression: {error}") from error
