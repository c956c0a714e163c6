"""A block that reports which packages it has."""

from importlib.util import find_spec

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput


class Plain(Block):
    class Output(BlockSchemaOutput):
        report: dict

    def __init__(self):
        super().__init__(id="plain", input_schema=BlockSchemaInput, output_schema=self.Output)

    async def run(self, input_data, **kwargs):
        yield "report", {"numpy": find_spec("numpy"), "has_grpc": bool(find_spec("grpc"))}
