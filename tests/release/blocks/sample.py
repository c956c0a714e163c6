"""Blocks that fill every part of a catalogue, of a run's result and of the generated bindings.

The files in ../samples were written from these blocks, so add blocks here but never change one.
"""

from enum import Enum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from blockhost import (
    Block,
    BlockCategory,
    BlockCost,
    BlockCostType,
    BlockSchemaInput,
    BlockSchemaOutput,
    ContributorDetails,
    CredentialsField,
    CredentialsMetaInput,
    NodeExecutionStats,
    SchemaField,
    cost,
)


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Letter(BaseModel):
    kind: Literal["letter"] = "letter"
    pages: int


class Box(BaseModel):
    kind: Literal["box"] = "box"
    inside: list["Box"] = []


Parcel = Annotated[Letter | Box, Field(discriminator="kind")]


@cost(BlockCost(3, BlockCostType.RUN, {"speed": "fast"}))
class ShipBlock(Block):
    class Input(BlockSchemaInput):
        count: int = SchemaField(description="How many parcels to send.", ge=0)
        speed: Speed = Speed.FAST
        parcel: Parcel | None = None
        label: bytes = b""
        weights: dict[str, float] = SchemaField(default_factory=dict)
        note: Any = None

    class Output(BlockSchemaOutput):
        number: int
        parcel: Parcel
        label: bytes

    def __init__(self):
        super().__init__(
            id="0b6f3c1e-52d4-4c0a-9a57-3f1f4f6d2a01",
            description="Numbers parcels.",
            categories={BlockCategory.BASIC},
            contributors=[ContributorDetails(name="blockhost")],
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"count": 1},
            test_output=[("number", 0)],
        )

    async def run(self, input_data, **kwargs):
        self.merge_stats(NodeExecutionStats(provider_cost=0.5, provider_cost_type="cost_usd"))
        for number in range(input_data.count):
            yield "number", number


class RevealBlock(Block):
    class Input(BlockSchemaInput):
        model: str = "small"
        credentials: CredentialsMetaInput[Literal["acme"], Literal["api_key", "oauth2"]] = (
            CredentialsField(
                required_scopes={"read"},
                discriminator="model",
                discriminator_mapping={"small": "acme"},
            )
        )

    class Output(BlockSchemaOutput):
        key: str

    def __init__(self):
        super().__init__(
            id="0b6f3c1e-52d4-4c0a-9a57-3f1f4f6d2a02",
            description="Yields its key, which the host then redacts.",
            input_schema=self.Input,
            output_schema=self.Output,
            is_sensitive_action=True,
        )

    async def run(self, input_data, *, credentials, **kwargs):
        yield "key", credentials.api_key.get_secret_value()
