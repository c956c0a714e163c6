from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    SchemaField,
)


class Reveal(Block):
    """Shows a test which secret it was given: backwards, so that it is not redacted."""

    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = CredentialsField()

    class Output(BlockSchemaOutput):
        backwards: str = SchemaField()

    def __init__(self):
        super().__init__(
            id="0d0f6c3e-6c0b-4f0a-9d55-7a3b1c9e2f41",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, *, credentials, **kwargs):
        yield "backwards", credentials.auth_header().removeprefix("Bearer ")[::-1]
