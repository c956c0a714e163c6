"""Sloppy ways to write a block whose fixture AutoGPT accepts. Each must load and pass here."""

import dataclasses
import json
from datetime import UTC, datetime
from enum import Enum, IntEnum
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import jsonschema
import pytest
from pydantic import BaseModel, Field, HttpUrl, computed_field
from typing_extensions import TypedDict

from blockhost import CredentialsField, CredentialsMetaInput, SchemaField
from blockhost.compat.mock import MockObject
from blockhost.sdk.values.wire_schema import input_schema, output_schema
from blockhost.testing import execute_block_test
from tests.sdk.schemas import block_of, encode, inputs, output_fault, outputs

T = TypeVar("T")
NOW = datetime(2030, 1, 2, tzinfo=UTC)


class Size(Enum):
    SMALL = "s"

    @classmethod
    def _missing_(cls, value):
        return cls.SMALL


class Rank(IntEnum):
    FIRST = 1


class Row(TypedDict):
    id: int


class Span(NamedTuple):
    start: int


@dataclasses.dataclass
class Stamp:
    at: datetime


class Page(BaseModel, Generic[T]):
    items: list[T]


class Plain(BaseModel):
    kind: Literal["plain"]


class Rich(BaseModel):
    kind: Literal["rich"]
    extras: dict = {}


class Closed(BaseModel, extra="forbid"):
    size: int


class Renamed(BaseModel, extra="forbid"):
    first_name: str = Field(serialization_alias="firstName")
    private: int = Field(0, exclude=True)

    @computed_field
    @property
    def initial(self) -> str:
        return self.first_name[0]


class SharedAlias(BaseModel):
    created: int = Field(alias="createdAt")
    finished: int = Field(alias="createdAt")


class WrongDefaults(BaseModel):
    name: str = None
    tags: list[str] = {}


async def passes(taken, given, pin, value):
    async def run(self, input_data, **kwargs):
        yield "pin", value

    for schema in (input_schema(taken), output_schema(pin)):
        jsonschema.Draft202012Validator.check_schema(json.loads(json.dumps(schema)))
    fixture = {"test_input": given, "test_output": ("pin", lambda got: got is value)}
    return await execute_block_test(block_of(run, input_schema=taken, output_schema=pin, **fixture))


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Size, "s"),
        (int, Rank.FIRST),
        (dict[Rank, str], {Rank.FIRST: "gold"}),
        (dict, {1: None, None: 2, NOW: 3}),
        (dict, MockObject(inner=MockObject(id=1))),
        (Row, {"id": 1, "undeclared": None}),
        (Span, Span(1)),
        (Stamp, Stamp(NOW)),
        (Page[Plain], {"items": [MockObject(kind="plain")]}),
        (Plain | Rich, Rich(kind="rich", extras={(1, 2): NOW})),
        (Renamed, {"first_name": "Ada", "private": 1}),
        (Renamed, Renamed(first_name="Ada")),
        (SharedAlias, {"createdAt": 1}),
        (Any, WrongDefaults()),
        (HttpUrl, "no URL at all"),
        (str, b"text"),
    ],
)
async def test_a_yielded_value(kind, value):
    assert await passes(inputs(), {}, outputs(pin=kind), value)


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (Rank, {}, Rank.FIRST),
        (Any, {}, MockObject(id=1)),
        (Any, {}, (1, Plain(kind="plain"))),
        (list[str], {"default": ""}, None),
        (list[str], {"default": list}, None),
        (WrongDefaults, {"default": WrongDefaults()}, None),
        (Plain | Rich, {"discriminator": "kind", "default": Plain(kind="plain")}, {"kind": "rich"}),
        (SharedAlias, {}, {"createdAt": 1}),
    ],
)
async def test_an_input(kind, field, value):
    taken = inputs(value=(kind, SchemaField(**field)))
    assert await passes(taken, {"value": value, "left_over": 1}, outputs(pin=int), 1)


async def test_a_description_with_a_stray_comma():
    pin = outputs(pin=(list[int], SchemaField(description=("The numbers",))))
    assert await passes(inputs(), {}, pin, [1])
    assert output_schema(pin)["properties"]["pin"]["description"] == "The numbers"


async def test_a_reference_in_place_of_the_test_credential():
    async def run(self, input_data, *, credentials, **kwargs):
        yield "pin", credentials["id"]

    given = {"credentials": {"id": "key", "provider": "acme", "type": "api_key"}}
    block = block_of(
        run,
        input_schema=inputs(credentials=(CredentialsMetaInput, CredentialsField())),
        output_schema=outputs(pin=str),
        test_input=given,
        test_credentials=given,
        test_output=("pin", "key"),
    )
    assert await execute_block_test(block)


def test_a_dict_for_a_model_is_sent_as_it_is():
    assert encode(Renamed, {"first_name": "Ada"}) == '{"first_name":"Ada"}'
    assert encode(Renamed, Renamed(first_name="Ada")) == '{"firstName":"Ada","initial":"A"}'


def test_closed_models_and_enum_keys_still_refuse_what_does_not_fit():
    assert "additionalProperties" in output_fault(Closed, {"size": 1, "more": 2}).message
    assert "propertyNames" in output_fault(dict[Rank, str], {2: "silver"}).message


def test_a_ref_in_a_default_is_data():
    class Tool(BaseModel):
        parameters: list = [{"$ref": "#/$defs/Plain"}]

    default = {"$ref": "#/components/schemas/Pet", "n": 1}
    fields = {"spec": (dict, SchemaField(default=default)), "tool": Tool, "plain": Plain}
    for schema in (input_schema(inputs(**fields)), output_schema(outputs(**fields))):
        spec, tool = schema["properties"]["spec"], schema["properties"]["tool"]
        assert spec["default"] == default
        assert tool["properties"]["parameters"]["default"] == [{"$ref": "#/$defs/Plain"}]
