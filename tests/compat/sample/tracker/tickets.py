# ruff: noqa: F403, F405
import logging
from datetime import UTC, datetime
from typing import cast

from prisma.types import Serializable

from backend.sdk import *

from ._config import tracker

log = TruncatedLogger(logging.getLogger(__name__), "[tracker]")
KEY = tracker.get_test_credentials()
REFERENCE = {"id": KEY.id, "provider": KEY.provider, "type": KEY.type, "title": KEY.title}


class Ticket(BaseModel):
    number: int
    opened_at: datetime = Field(alias="openedAt")
    labels: set[str] = Field(default_factory=set)


class TrackerBlockBase(Block):
    @staticmethod
    async def call(credentials: APIKeyCredentials | OAuth2Credentials, body: str) -> dict:
        response = await tracker.get_api(credentials).post("https://tracker.invalid", data=body)
        return response.json()


class OpenTicketBlock(TrackerBlockBase):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = tracker.credentials_field(required_scopes={"tickets"})
        title: str = SchemaField(min_length=1)
        fields: dict = SchemaField(default_factory=dict)

    class Output(BlockSchemaOutput):
        ticket: Ticket = SchemaField()

    def __init__(self):
        opened = {"number": "7", "openedAt": datetime(2026, 1, 2, tzinfo=UTC)}
        super().__init__(
            id="0b6f4a52-0a0e-4c53-8d55-6d0f6b1c0001",
            categories={BlockCategory.ISSUE_TRACKING},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"credentials": REFERENCE, "title": "Jam"},
            test_credentials=KEY,
            test_mock={"call": lambda credentials, body: opened},
            test_output=("ticket", Ticket),
        )

    async def run(self, input_data: Input, *, credentials: Credentials, **kwargs) -> BlockOutput:
        fields = cast(Serializable, input_data.fields)
        answer = await self.call(credentials, json.dumps({input_data.title: fields}))
        log.info("opened", region=tracker.get_config("region"))
        self.merge_stats(NodeExecutionStats(provider_cost=1, provider_cost_type="items"))
        yield "ticket", Ticket(**answer | {"number": convert(answer["number"], int)})


@cost(BlockCost(5, BlockCostType.ITEMS))
class OpenTwiceBlock(Block):
    """Calls another block with its own reference, whose class is not that block's."""

    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = tracker.credentials_field()

    class Output(BlockSchemaOutput):
        number: int = SchemaField()
        credits: int = SchemaField()

    def __init__(self):
        super().__init__(
            id="0b6f4a52-0a0e-4c53-8d55-6d0f6b1c0002",
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"credentials": REFERENCE},
            test_credentials={"credentials": KEY},
            test_output=[("number", 7), ("number", 7), ("credits", 10)],
        )

    async def run(self, input_data: Input, *, credentials: Credentials, **kwargs) -> BlockOutput:
        async def answer(*arguments):
            return OpenTicketBlock().test_mock["call"](*arguments)

        for title in ("One", "Two"):
            other = OpenTicketBlock()
            other.call = answer
            request = other.Input(credentials=input_data.credentials, title=title)
            ticket = await other.run_once(request, "ticket", credentials=credentials)
            self.merge_stats(other.execution_stats)
            yield "number", ticket.number
        yield "credits", block_usage_cost(self, {}, stats=self.execution_stats)[0]
