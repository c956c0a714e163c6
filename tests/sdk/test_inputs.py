import dataclasses
import traceback
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from pydantic import (
    AliasChoices,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    Secret,
    SecretStr,
    field_validator,
    model_validator,
)
from typing_extensions import TypedDict

from blockhost import (
    BlockSchemaInput,
    BlockSecret,
    CredentialsField,
    CredentialsMetaInput,
    SchemaField,
    SecretField,
)
from blockhost.sdk.values.inputs import input_reader
from tests.sdk.schemas import inputs, paths, read, refusal


class Colour(Enum):
    RED = "Red"


class Reading(BaseModel):
    value: float = 0
    raw: bytes = b""
    later: list["Reading"] = []


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        (int, "5", 5),
        (int, 2**70, 2**70),
        (bool, "yes", True),
        (float, "1.5", 1.5),
        (Any, 1.0, 1.0),
        (int | float, 1.0, 1.0),
        (Colour, "Red", Colour.RED),
        (timedelta, "PT1M", timedelta(minutes=1)),
        (float | str, "inf", "inf"),
        (bytes, "+/8=", b"\xfb\xff"),
        (bytes | None, "+/8=", b"\xfb\xff"),
        (bytes | str, "+/8=", "+/8="),
        (dict[str, list[bytes]], {"a": ["+/8="]}, {"a": [b"\xfb\xff"]}),
        (Base64Bytes, "aGk=", b"hi"),
        (Reading, {"later": [{"raw": "+/8="}]}, Reading(later=[Reading(raw=b"\xfb\xff")])),
    ],
)
def test_accepted_values(kind, given, expected):
    value = read(inputs(x=kind), {"x": given}).x
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("kind", "given", "path"),
    [
        (int, "banana", "/x"),
        (int, 3.9, "/x"),
        (str, 5, "/x"),
        (str, None, "/x"),
        (Colour, "RED", "/x"),
        (float, "inf", "/x"),
        (float, "-NaN", "/x"),
        (float, "1e999", "/x"),
        (float, 10**400, "/x"),
        (int | float, "Infinity", "/x"),
        (Decimal, "NaN", "/x"),
        (list[Reading], [{}, {"later": [{"value": "nan"}]}], "/x/1/later/0/value"),
        (bytes, "-_8=", "/x"),
        (bytes, "+/8", "/x"),
        (bytes, "é", "/x"),
        (dict[str, int], {"a/b~": "no"}, "/x/a~1b~0"),
        (list[int] | None, [1, "no"], "/x/1"),
    ],
)
def test_refused_values(kind, given, path):
    assert paths(refusal(inputs(x=kind), {"x": given})) == [path]


def test_the_wire_rules_do_not_change_the_models_themselves():
    read(inputs(x=Reading), {"x": {}})
    assert Reading(value="inf", raw="+/8=").raw == b"+/8="


def test_null_selects_the_default_only_at_the_top():
    schema = inputs(
        a=(int | None, SchemaField(default=7)),
        b=int | None,
        c=(list[int], SchemaField(default_factory=list)),
        d=(dict[str, Any], SchemaField(default=None)),
    )
    model = read(schema, {"a": None, "b": None, "c": None, "d": {"k": None}})
    assert dict(model) == {"a": 7, "b": None, "c": [], "d": {"k": None}}
    assert paths(refusal(schema, {})) == ["/b"]


def test_an_unknown_key_gets_the_nearest_name_beside_other_faults():
    schema = inputs(max_results=int)
    error = refusal(schema, {"maxResults": 1})
    assert paths(error) == ["/maxResults", "/max_results"]
    assert 'did you mean "max_results"?' in str(error)
    assert read(schema, {"max_results": 1, "other": 2}, ignore_unknown=True).max_results == 1


def test_a_model_may_allow_or_forbid_extras():
    class Open(BlockSchemaInput):
        model_config = ConfigDict(extra="allow")

    class Closed(BlockSchemaInput):
        model_config = ConfigDict(extra="forbid")

    assert read(Open, {"any": 1}).any == 1
    assert paths(refusal(Closed, {"any": 1})) == ["/any"]
    assert read(Closed, {"any": 1}, ignore_unknown=True) == Closed()


def test_aliases_are_the_known_keys():
    schema = inputs(
        sender=(str, Field("me", alias="from")),
        size=(int, Field(1, validation_alias=AliasChoices("n", "count"))),
    )
    assert dict(read(schema, {"from": None, "count": 3})) == {"sender": "me", "size": 3}
    assert paths(refusal(schema, {"sender": "x", "from": 1})) == ["/sender", "/from"]


def test_a_union_tag_that_is_also_a_key_is_not_in_the_path():
    class Text(BaseModel):
        kind: Literal["text"]
        text: str
        size: int

    class Image(BaseModel):
        kind: Literal["image"]

    schema = inputs(part=(Text | Image, SchemaField(discriminator="kind")))
    part = {"kind": "text", "text": "hi"}
    assert paths(refusal(schema, {"part": part})) == ["/part/size"]
    assert paths(refusal(schema, {"part": {**part, "size": "big"}})) == ["/part/size"]


def test_only_the_first_hundred_faults_are_listed():
    schema = inputs(xs=(list[int], SchemaField(min_length=30_000)), name=str)
    assert paths(refusal(schema, {"xs": ["no"] * 200_000})) == [f"/xs/{i}" for i in range(100)]
    late = {"xs": [0] * 50_000 + ["no"], "name": "given"}
    assert paths(refusal(schema, late)) == ["/xs/50000"]
    error = refusal(inputs(), {f"{i}{'k' * 1000}": 1 for i in range(500)})
    assert len(error.violations) == 100
    assert len(str(error)) < 2000


def test_a_reference_with_no_id_is_absent():
    optional = inputs(credentials=(CredentialsMetaInput, CredentialsField(default={})))
    assert read(optional, {"credentials": {"provider": "x"}}).credentials == {}
    required = inputs(credentials=(CredentialsMetaInput, CredentialsField()))
    assert paths(refusal(required, {"credentials": {}})) == ["/credentials"]


def test_an_override_of_validate_data_may_repair_or_refuse():
    class Input(BlockSchemaInput):
        colour: Colour = SchemaField()
        count: int = SchemaField(default=0)

        @classmethod
        def validate_data(cls, data, exclude_fields=None):
            data["colour"] = data["colour"].title()
            if data.get("count") == 13:
                return "unlucky"
            return super().validate_data(data, exclude_fields=exclude_fields)

    assert read(Input, {"colour": "RED", "count": "2"}) == Input(colour=Colour.RED, count=2)
    assert "unlucky" in str(refusal(Input, {"colour": "red", "count": 13}))
    assert paths(refusal(Input, {"colour": "green"})) == ["/colour"]
    assert paths(refusal(Input, {})) == ["/colour"]


class Login(BaseModel):
    user: str = ""
    password: SecretStr = Field(alias="pass")
    fallback: "Login | None" = None


class Token(TypedDict):
    label: str
    token: SecretStr


@dataclasses.dataclass
class Pin:
    label: str
    pin: Annotated[int, SchemaField(secret=True)]


@pytest.mark.parametrize(
    ("field", "given", "secrets"),
    [
        ((str, SchemaField(secret=True)), " s1\n", {" s1\n", "s1"}),
        ((dict[str, Any], SchemaField(secret=True)), {"k": ["s1", 42, True]}, {"s1", "42"}),
        (SecretStr | None, "s1", {"s1"}),
        (Secret[int], 42, {"42"}),
        (BlockSecret, "s1", {"s1"}),
        ((BlockSecret, SecretField(value="preset")), None, {"preset"}),
        (dict[str, SecretStr], {"k": "s1"}, {"s1"}),
        (list[Login], [{"user": "u", "pass": "s1", "fallback": {"pass": "s2"}}], {"s1", "s2"}),
        (Token, {"label": "l", "token": "s1"}, {"s1"}),
        (Pin, {"label": "l", "pin": 42}, {"42"}),
        (list[Login], "not a list", set()),
    ],
)
def test_secret_inputs_are_found_at_any_depth(field, given, secrets):
    reader = input_reader(inputs(x=field, plain=str))
    assert reader.has_secrets
    assert set(reader.secret_values({"x": given, "plain": "public"})) == secrets


def test_a_schema_without_secrets_says_so():
    assert not input_reader(inputs(x=Reading)).has_secrets


@pytest.mark.parametrize("mode", ["field", "model", "crash", "type"])
def test_no_message_or_traceback_quotes_a_secret(mode):
    class Input(BlockSchemaInput):
        key: str = SchemaField(secret=True, max_length=1 if mode == "type" else None)

        @field_validator("key")
        @classmethod
        def check_key(cls, key):
            if mode == "field":
                raise ValueError(f"{key!r} is too weak")
            return {}[key] if mode == "crash" else key

        @model_validator(mode="after")
        def check_all(self):
            raise ValueError(f"refused {self.key}")

    secret = "\n".join(["can" + "ary"] * 2)
    error = refusal(Input, {"key": secret})
    assert "canary" not in "".join(traceback.format_exception(error)) + repr(error.violations)
    assert ("[REDACTED]" in str(error)) == (mode != "type")
    assert error.__context__ is None
