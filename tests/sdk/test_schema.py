import json
import warnings
from enum import Enum
from types import SimpleNamespace
from typing import Annotated, Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from blockhost import (
    APIKeyCredentials,
    BlockSchema,
    BlockSchemaInput,
    BlockSchemaOutput,
    BlockSecret,
    LongTextType,
    MediaFileType,
    SchemaField,
    SecretField,
    ShortTextType,
)
from blockhost.sdk.values.wire_schema import input_schema, output_schema
from tests.sdk.schemas import encode, inputs, outputs, read


class Speed(Enum):
    """How fast."""

    SLOW = "slow"
    FAST = "fast"


class Cat(BaseModel):
    kind: Literal["cat"]
    speed: Speed


class Dog(BaseModel):
    kind: Literal["dog"]


class Folder(BaseModel):
    pet: Dog
    folders: list["Folder"] = []


def published(kind, field=None):
    schema = input_schema(inputs(my_field=(kind, field or SchemaField())))
    jsonschema.Draft202012Validator.check_schema(schema)
    json.dumps(schema, allow_nan=False)
    return schema["properties"]["my_field"]


def test_every_argument_of_a_field_reaches_the_schema():
    field = SchemaField(
        "x",
        title="T",
        description="D",
        placeholder="P",
        advanced=False,
        secret=True,
        hidden=False,
        depends_on=["other"],
        min_length=1,
        max_length=2,
        format="F",
        json_schema_extra={"placeholder": "mine", "unset": None},
    )
    assert published(str, field) == {
        "type": "string",
        "default": "x",
        "title": "T",
        "description": "D",
        "placeholder": "mine",
        "advanced": False,
        "secret": True,
        "hidden": False,
        "depends_on": ["other"],
        "minLength": 1,
        "maxLength": 2,
        "format": "F",
    }
    assert published(Any) == {"title": "My Field", "advanced": False, "secret": False}


@pytest.mark.parametrize(
    ("kind", "field", "expected"),
    [
        (int, SchemaField(advanced=True), {"advanced": False}),
        (int, SchemaField(..., advanced=True), {"advanced": False}),
        (int, SchemaField(default=None), {"advanced": True, "default": None}),
        (int, SchemaField(ge=0, le=5), {"minimum": 0, "maximum": 5}),
        (list, SchemaField(default_factory=list, min_length=1), {"advanced": True, "minItems": 1}),
        (Speed, SchemaField(Speed.FAST), {"default": "fast", "title": "Speed"}),
        (Speed, SchemaField(description="Mine"), {"description": "Mine", "enum": ["slow", "fast"]}),
        (MediaFileType, None, {"type": "string", "format": "file"}),
        (LongTextType, None, {"format": "long-text"}),
        (ShortTextType, SchemaField(max_length=3), {"format": "short-text", "maxLength": 3}),
        (bytes, SchemaField(b"\xfb\xff"), {"contentEncoding": "base64", "default": "+/8="}),
        (bytes, SchemaField(max_length=4), {"maxLength": 8}),
        (set[str], SchemaField({"b", "c", "a"}), {"default": ["a", "b", "c"]}),
        (dict, SchemaField({"$gt": {"anyOf": [1]}}), {"default": {"$gt": {"anyOf": [1]}}}),
        (BlockSecret, SecretField("x"), {"type": "string", "secret": True, "default": "<secret>"}),
    ],
)
def test_property_keys(kind, field, expected):
    assert expected.items() <= published(kind, field).items()


@pytest.mark.parametrize("default", [float("inf"), [float("nan")], list, object()])
def test_a_default_with_no_json_form_is_left_out_quietly(default):
    with warnings.catch_warnings(action="error"):
        assert "default" not in published(Any, SchemaField(default))


def test_a_credential_as_a_default_is_masked():
    default = APIKeyCredentials(provider="p", api_key="canary")
    assert published(Any, SchemaField(default))["default"]["api_key"] == "**********"


def test_references_are_replaced_and_no_link_is_left_dangling():
    schema = published(Cat | Dog, SchemaField(discriminator="kind"))
    assert schema["discriminator"] == {"propertyName": "kind"}
    assert schema["oneOf"][0]["properties"]["speed"]["enum"] == ["slow", "fast"]
    assert "$" not in json.dumps(schema)
    optional = published(Dog | None)
    assert [member["type"] for member in optional["anyOf"]] == ["object", "null"]
    assert "title" not in optional


def test_a_single_member_is_dissolved_and_a_dollar_property_is_kept():
    class Query(BaseModel):
        top: int = Field(alias="$top")

    extra = {"anyOf": [{"title": "Member"}], "$comment": "gone"}
    schema = published(Query, SchemaField(title="Parent", json_schema_extra=extra))
    assert schema["title"] == "Member"
    assert schema.keys().isdisjoint(extra)
    assert list(schema["properties"]) == ["$top"]


def test_only_recursive_models_stay_in_defs():
    schema_class = inputs(folder=Folder)
    assert list(input_schema(schema_class)["$defs"]) == ["Folder"]
    check = jsonschema.Draft202012Validator(schema_class.get_field_schema("folder"))
    leaf = {"pet": {"kind": "dog"}}
    assert check.is_valid({**leaf, "folders": [leaf]})
    assert not check.is_valid({**leaf, "folders": [{"pet": {"kind": "cat"}}]})


def test_a_schema_may_refer_to_itself():
    class Chain(BlockSchemaOutput):
        next: "Chain | None" = SchemaField(default=None)

    for schema in [input_schema(Chain), output_schema(Chain)]:
        assert list(schema["properties"]) == ["error", "next"]
        assert not jsonschema.Draft202012Validator(schema).is_valid({"next": {"next": 1}})


def test_only_the_wire_schema_closes_the_object():
    class Open(BlockSchemaInput):
        model_config = ConfigDict(extra="allow")

    closed = inputs(a=(int, SchemaField(1)))
    assert input_schema(closed)["additionalProperties"] is False
    assert closed.jsonschema().keys() == {"properties", "title", "type"}
    assert input_schema(Open)["additionalProperties"] is True


def test_the_error_pin_comes_first_and_may_be_redeclared():
    assert list(output_schema(outputs(a=int))["properties"]) == ["error", "a"]
    redeclared = output_schema(outputs(a=int, error=str))
    assert (list(redeclared["properties"]), redeclared["required"]) == (["error", "a"],) * 2


def test_ordinary_pins_are_published_as_declared():
    schema = outputs(
        pet=(Cat | Dog, SchemaField(discriminator="kind")),
        folder=Folder | None,
        hidden=(int, SchemaField(exclude=True)),
        renamed=(int, Field(alias="from")),
        file=MediaFileType,
    )
    assert output_schema(schema) == schema.jsonschema()


def test_a_pins_own_serializer_runs_and_is_published():
    as_text = Annotated[int, PlainSerializer(str, return_type=str)]
    assert encode(as_text, 1) == '"1"'
    assert output_schema(outputs(pin=as_text))["properties"]["pin"]["type"] == "string"
    assert encode(Annotated[int, PlainValidator(int)], 1) == "1"


def test_a_subclass_has_its_own_schema_and_an_override_is_published():
    parent = inputs(a=int)
    parent.jsonschema()

    class Child(parent):
        b: int = SchemaField(default=0)

        @classmethod
        def jsonschema(cls):
            return {**super().jsonschema(), "title": "Mine"}

    assert list(parent.jsonschema()["properties"]) == ["a"]
    for schema in [input_schema(Child), output_schema(Child)]:
        assert (list(schema["properties"]), schema["title"]) == (["a", "b"], "Mine")


def test_class_methods():
    class Input(BlockSchema):
        a: int = SchemaField()
        b: str = SchemaField(default="")

    assert (Input.get_fields(), Input.get_required_fields()) == ({"a", "b"}, {"a"})
    assert Input.get_missing_input({"b": ""}) == {"a"}
    assert Input.get_missing_links({"a": 1}, [SimpleNamespace(sink_name=n) for n in "ab"]) == {"b"}
    assert Input.get_input_defaults({"a": 1}) == {"a": 1}
    assert Input.validate_data({"a": 1, "b": None, "other": 1}) is None
    assert "/a" in Input.get_mismatch_error({})
    assert Input.validate_data({}, exclude_fields={"a"}) is None
    assert "/b" in Input.validate_data({"b": 1}, exclude_fields={"a"})
    assert Input.validate_field("a", 1) is None
    assert "expected integer" in Input.validate_field("a", "1")
    with pytest.raises(ValueError, match="no field called 'c'"):
        Input.get_field_schema("c")


def test_a_block_secret_hides_its_text(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", " from-env\n")
    schema = inputs(key=(BlockSecret, SecretField(key="acme_api_key")))
    assert read(schema, {}).key.get_secret_value() == "from-env"
    model = read(schema, {"key": "given "})
    assert model.key.get_secret_value() == "given"
    assert {str(model.key), repr(model.key), model.model_dump()["key"]} == {"<secret>"}
    with pytest.raises(ValueError, match="no setting called 'nonsense'"):
        BlockSecret(key="nonsense")
