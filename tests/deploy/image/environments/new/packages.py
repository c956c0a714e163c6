"""A block that reports which packages it has."""

from importlib.util import find_spec

import numpy

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput


class NewNumpy(Block):
    class Output(BlockSchemaOutput):
        report: dict

    def __init__(self):
        super().__init__(id="newnumpy", input_schema=BlockSchemaInput, output_schema=self.Output)

    async def run(self, input_data, **kwargs):
        yield "report", {"numpy": numpy.__version__[0], "has_grpc": bool(find_spec("grpc"))}
