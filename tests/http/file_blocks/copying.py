"""A block that takes a file. It is kept from schemathesis, whose made-up files could be URLs."""

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, File


class Copy(Block):
    class Input(BlockSchemaInput):
        file: File

    class Output(BlockSchemaOutput):
        file: File

    def __init__(self):
        super().__init__(id="copy", input_schema=self.Input, output_schema=self.Output)

    async def run(self, given, **_):
        yield "file", File.from_bytes(given.file.path.read_bytes(), given.file.name)
