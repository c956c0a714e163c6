"""Annotations that name something imported only for type checkers."""

import sys

from tests.support.host import cli

# From Python 3.14 annotations are evaluated on demand, so authors leave the quotes out.
ANNOTATION = "Decimal" if sys.version_info >= (3, 14) else '"Decimal"'
BLOCK = f"""
from typing import TYPE_CHECKING

from blockhost import Block, BlockCategory, BlockSchemaInput, BlockSchemaOutput, SchemaField

if TYPE_CHECKING:
    from decimal import Decimal


class PriceBlock(Block):
    class Input(BlockSchemaInput):
        pass

    class Output(BlockSchemaOutput):
        price: int = SchemaField(description="The price")

    def __init__(self, rate: {ANNOTATION} = None):
        super().__init__(
            id="5d0c1b7e-8a43-4c56-9f21-3e7a6b4d2c10",
            description="Gives a price",
            categories={{BlockCategory.TEXT}},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={{}},
            test_output=[("price", 7)],
            test_mock={{"look_up": lambda: 7}},
        )

    async def look_up(self) -> {ANNOTATION}:
        return 5

    async def run(self, input_data, rate: {ANNOTATION} = None, **kwargs) -> {ANNOTATION}:
        yield "price", await self.look_up()
"""


def test_such_a_block_is_run_tested_and_checked(tmp_path):
    (tmp_path / "price.py").write_text(BLOCK)
    for args, expected in [
        (["run", "PriceBlock"], "5"),
        (["test"], "1 passed"),
        (["check"], "0 errors"),
    ]:
        result = cli(*args, env={"BLOCKHOST_BLOCKS": str(tmp_path)})
        assert result.returncode == 0, result.stdout + result.stderr
        assert expected in result.stdout
