from pathlib import Path

from pydantic import BaseModel

from backend.blocks._base import (
    Block,
    BlockManualWebhookConfig,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    BlockWebhookConfig,
)
from backend.blocks.tracker._config import tracker
from backend.blocks.tracker.tickets import KEY, REFERENCE
from backend.data.model import SchemaField
from backend.integrations.providers import ProviderName
from backend.integrations.webhooks.compass import CompassWebhookType
from backend.integrations.webhooks.github import GithubWebhookType
from backend.integrations.webhooks.telegram import TelegramWebhookType
from backend.sdk import CredentialsMetaInput
from backend.util import json


class Trigger:
    class Input(BlockSchemaInput):
        payload: dict = SchemaField(hidden=True, default_factory=dict)

    class Output(BlockSchemaOutput):
        number: int = SchemaField()

    async def run(self, input_data: Input, **kwargs) -> BlockOutput:
        yield "number", input_data.payload["number"]
        yield "undeclared", self.webhook_config.webhook_type


class TicketClosedBlock(Trigger, Block):
    class Input(Trigger.Input):
        class Events(BaseModel):
            closed: bool = False

        credentials: CredentialsMetaInput = tracker.credentials_field()
        events: Events = SchemaField()

    def __init__(self):
        payload = json.loads(Path(__file__).with_name("closed.json").read_bytes())
        super().__init__(
            id="0b6f4a52-0a0e-4c53-8d55-6d0f6b1c0003",
            input_schema=self.Input,
            output_schema=self.Output,
            webhook_config=BlockWebhookConfig(
                provider=ProviderName("tracker"),
                webhook_type=GithubWebhookType.REPO,
                resource_format="{project}",
                event_filter_input="events",
            ),
            test_input={"credentials": REFERENCE, "events": {"closed": True}, "payload": payload},
            test_credentials=KEY,
            test_output=[("number", 7), ("undeclared", "repo")],
        )


class TaskHeardBlock(Trigger, Block):
    def __init__(self):
        kinds = [*CompassWebhookType, *TelegramWebhookType]
        super().__init__(
            id="not a UUID, although 36 letters long",
            input_schema=self.Input,
            output_schema=self.Output,
            webhook_config=BlockManualWebhookConfig(
                provider=ProviderName.COMPASS, webhook_type="+".join(kinds)
            ),
            test_input={"payload": {"number": 1}},
            test_output=[("number", 1), ("undeclared", "transcription+task+bot")],
        )
