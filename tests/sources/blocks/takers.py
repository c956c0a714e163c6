"""Blocks that show a test which credential they were given."""

import os

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    SchemaField,
    limits,
)


def secret_of(credentials):
    """Returns the secret backwards, so that it is not redacted."""
    if credentials.type == "host_scoped":
        return credentials.headers["X-Key"].get_secret_value()[::-1]
    name = {"api_key": "api_key", "oauth2": "access_token"}.get(credentials.type, "password")
    return getattr(credentials, name).get_secret_value()[::-1]


class Take(Block):
    ID = "6f1d2c3e-0c0b-4f0a-9d55-7a3b1c9e2f01"

    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = CredentialsField()

    class Output(BlockSchemaOutput):
        value: str = SchemaField()

    def __init__(self):
        super().__init__(id=self.ID, input_schema=self.Input, output_schema=self.Output)

    async def run(self, input_data, *, credentials, **kwargs):
        yield "value", secret_of(credentials)
        yield "value", credentials.id


@limits(concurrency=1, per="credential")
class TakeInTurn(Take):
    ID = "6f1d2c3e-0c0b-4f0a-9d55-7a3b1c9e2f02"


class TakeTwo(Take):
    ID = "6f1d2c3e-0c0b-4f0a-9d55-7a3b1c9e2f03"

    class Input(Take.Input):
        other_credentials: CredentialsMetaInput = CredentialsField()

    async def run(self, input_data, *, credentials, other_credentials, **kwargs):
        yield "value", secret_of(credentials)
        yield "value", secret_of(other_credentials)


class CreateIssueBlock(Take):
    """The block of the manual's example."""

    ID = "6f1d2c3e-0c0b-4f0a-9d55-7a3b1c9e2f05"

    class Input(Take.Input):
        title: str = SchemaField()


class Variables(Take):
    ID = "6f1d2c3e-0c0b-4f0a-9d55-7a3b1c9e2f04"

    class Input(BlockSchemaInput):
        pass

    async def run(self, input_data, **kwargs):
        for name in os.environ:
            yield "value", name
