"""Stores pages in PostgreSQL and searches them, over one pool of connections."""

from collections.abc import AsyncIterator
from typing import Literal

import asyncpg
from pydantic import BaseModel

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    SchemaField,
    UserPasswordCredentials,
    limits,
    resource,
)

Login = CredentialsMetaInput[Literal["postgresql"], Literal["user_password"]]

# The vectors have length 1, so their dot product is the cosine of the angle between them.
# Some of their numbers are so small that a product of two `real` values would underflow.
BEST_PAGES = """
    SELECT document, number, text,
           (SELECT sum(a::float8 * b) FROM unnest(vector, $1::real[]) AS pair (a, b)) AS score
    FROM pages ORDER BY score DESC LIMIT $2
"""


@resource
async def database(credentials: UserPasswordCredentials) -> AsyncIterator[asyncpg.Pool]:
    """Opens a pool to the server that PGHOST, PGPORT and PGDATABASE name.

    The address is not an input, as a caller could then send the password to a server of its own.
    """
    async with asyncpg.create_pool(
        user=credentials.username.get_secret_value(),
        password=credentials.password.get_secret_value(),
        min_size=1,
        max_size=4,
    ) as pool:
        print("opened a pool")
        yield pool
    print("closed a pool")


class EmbeddedPage(BaseModel):
    number: int
    text: str
    vector: list[float]


class Match(BaseModel):
    document: str
    number: int
    text: str
    score: float


# Every worker would have a pool of its own, so the two blocks share one worker.
@limits(workers=1, group="database")
class StorePagesBlock(Block):
    class Input(BlockSchemaInput):
        credentials: Login = CredentialsField(description="The login to the database.")
        document: str = SchemaField(description="The document's name.")
        pages: list[EmbeddedPage] = SchemaField(description="All of its pages.")

    class Output(BlockSchemaOutput):
        count: int = SchemaField(description="The number of pages that were stored.")

    def __init__(self) -> None:
        super().__init__(
            id="c41b9f83-2e60-4d7a-95c8-6b3f0a7d12e5",
            description="Stores a document's pages, in place of any that it had.",
            categories={BlockCategory.DATA},
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(
        self, input_data: Input, *, credentials: UserPasswordCredentials, **kwargs: object
    ) -> BlockOutput:
        name = input_data.document
        rows = [(name, page.number, page.text, page.vector) for page in input_data.pages]
        pool = await database(credentials)
        async with pool.acquire() as connection, connection.transaction():
            await connection.execute("DELETE FROM pages WHERE document = $1", name)
            await connection.executemany("INSERT INTO pages VALUES ($1, $2, $3, $4)", rows)
        yield "count", len(rows)


@limits(workers=1, group="database")
class SearchPagesBlock(Block):
    class Input(BlockSchemaInput):
        credentials: Login = CredentialsField(description="The login to the database.")
        vector: list[float] = SchemaField(description="The vector of a question.")
        limit: int = SchemaField(description="The most pages to give.", default=1, ge=1)

    class Output(BlockSchemaOutput):
        match: Match = SchemaField(description="Each page, beginning with the best.")

    def __init__(self) -> None:
        super().__init__(
            id="7e92d5a4-b018-4f3c-a6e9-38c1f4b70d96",
            description="Finds the stored pages whose meaning is nearest to a vector.",
            categories={BlockCategory.SEARCH},
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(
        self, input_data: Input, *, credentials: UserPasswordCredentials, **kwargs: object
    ) -> BlockOutput:
        pool = await database(credentials)
        for row in await pool.fetch(BEST_PAGES, input_data.vector, input_data.limit):
            yield "match", Match(**row)
