"""Blocks with the types that a generated client has to carry. None of them can fail."""

from typing import Literal

from pydantic import BaseModel

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    SchemaField,
)


class Tree(BaseModel):
    label: str
    children: list["Tree"] = []


class _Block(Block):
    def __init__(self):
        super().__init__(id=self.name, input_schema=self.Input, output_schema=self.Output)


class Grow(_Block):
    class Input(BlockSchemaInput):
        tree: Tree
        number: int = 0
        mood: Literal["calm", "wild"] = "calm"
        note: str = SchemaField(default=None, description="Its default is no string.")

    class Output(BlockSchemaOutput):
        tree: Tree
        successor: int

    async def run(self, given, **_):
        yield "tree", Tree(label=given.mood, children=[given.tree])
        yield "successor", given.number + 1


class Measure(_Block):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput[str, Literal["api_key"]] = CredentialsField()

    class Output(BlockSchemaOutput):
        length: int

    async def run(self, given, *, credentials, **_):
        yield "length", len(credentials.api_key.get_secret_value())


class Größe(_Block):
    """Has a name that no path or component can hold as it is."""

    class Input(BlockSchemaInput):
        pass

    class Output(BlockSchemaOutput):
        size: float

    async def run(self, given, **_):
        yield "size", 1.5


class Run(Größe):
    """Would give its types the names of those that every host has."""
