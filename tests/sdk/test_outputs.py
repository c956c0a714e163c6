import base64
import dataclasses
import json
from collections import OrderedDict, deque
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from ipaddress import ip_address
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Annotated, Any, Literal
from uuid import UUID

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AnyUrl, BaseModel, Field, SecretStr, computed_field, field_serializer

from blockhost import (
    APIKeyCredentials,
    BlockSecret,
    HostScopedCredentials,
    MediaFileType,
    OAuth2Credentials,
    SchemaField,
    UserPasswordCredentials,
)
from blockhost.sdk.errors import InvalidOutput
from blockhost.sdk.values.encoding import to_jsonable
from blockhost.sdk.values.inputs import input_reader
from blockhost.sdk.values.json_text import parse_input
from blockhost.sdk.values.outputs import output_encoder
from blockhost.sdk.values.pin_check import PinCheck
from blockhost.sdk.values.wire_schema import output_schema
from tests.sdk.schemas import encode, inputs, output_fault, outputs

NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)
NAN = float("nan")
quick = settings(derandomize=True, deadline=None, database=None, max_examples=80)


class Shade(Enum):
    DARK = "dark"


class Level(IntEnum):
    HIGH = 2


class Box(BaseModel):
    content: Any


class Open(BaseModel, extra="allow"):
    pass


class Blob(BaseModel):
    data: bytes
    parts: Sequence[bytes] = ()


class Event(BaseModel):
    at: datetime = Field(serialization_alias="when")
    price: Decimal
    note: str | None = None
    internal: int = Field(exclude=True)
    weight: float = 0

    @field_serializer("weight")
    def as_text(self, weight) -> str:
        return f"{weight} kg"

    @computed_field
    @property
    def year(self) -> int:
        return self.at.year


class Tree(BaseModel):
    size: float
    children: list["Tree"] = []


@dataclasses.dataclass(slots=True)
class Point:
    x: int


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        (int, 9007199254740993, "9007199254740993"),
        (list[int], [-(2**70)], f"[{-(2**70)}]"),
        (float, 1.0, "1.0"),
        (float, 4, "4"),
        (int, 1.0, "1.0"),
        (str, 'é"\n😀', r'"é\"\n😀"'),
        (str | None, None, "null"),
        (MediaFileType, MediaFileType("a.png"), '"a.png"'),
        (Shade, Shade.DARK, '"dark"'),
        (int, Level.HIGH, "2"),
        (datetime, NOON, '"2030-01-02T12:00:00+00:00"'),
        (datetime, "any string", '"any string"'),
        (date, NOON.date(), '"2030-01-02"'),
        (Box, Box(content=NOON), '{"content":"2030-01-02T12:00:00Z"}'),
        (timedelta, timedelta(days=1, seconds=1.5), '"P1DT1.5S"'),
        (Decimal, Decimal("3"), "3"),
        (Decimal, Decimal("3.50"), "3.50"),
        (UUID, UUID(int=0), '"00000000-0000-0000-0000-000000000000"'),
        (str, PurePosixPath("/a"), '"/a"'),
        (str, ip_address("192.0.2.1"), '"192.0.2.1"'),
        (AnyUrl, AnyUrl("https://example.com/"), '"https://example.com/"'),
        (list, [(1,), {2}, deque([3]), (n for n in [4])], "[[1],[2],[3],[4]]"),
        (dict, OrderedDict(z=1, _sa_kept=2), '{"z":1,"_sa_kept":2}'),
        (dict, {1: 1, None: 2, Shade.DARK: 3}, '{"1":1,"null":2,"dark":3}'),
        (Point, Point(1), '{"x":1}'),
        (Point, SimpleNamespace(x=1), '{"x":1}'),
        (Tree, {"size": 1}, '{"size":1}'),
        (Tree, Tree.model_construct(size=2.0), '{"size":2.0,"children":[]}'),
        (bytes, b"\xfb\xff", '"+/8="'),
        (list[bytes], [b"hi"], '["aGk="]'),
        (Blob, {"data": b"hi"}, '{"data":"aGk="}'),
        (Any, Blob(data=b"\xfb\xff", parts=[b"hi"]), '{"data":"+/8=","parts":["aGk="]}'),
        (Box, Box(content=[Blob(data=b"hi")]), '{"content":[{"data":"aGk=","parts":[]}]}'),
        (Open, Open(more=Blob(data=b"hi")), '{"more":{"data":"aGk=","parts":[]}}'),
        (Any, [b"hi", b"\xfb\xff"], '["hi","+/8="]'),
        (SecretStr, SecretStr("x"), '"**********"'),
        (str, BlockSecret(value="x"), '"<secret>"'),
    ],
)
def test_encodings(kind, value, text):
    assert encode(kind, value) == text


def test_the_published_schema_describes_a_model_as_it_is_dumped():
    value = json.loads(encode(Event, Event(at=NOON, price=Decimal("1.10"), internal=1)))
    assert value == {
        "when": "2030-01-02T12:00:00Z",
        "price": "1.10",
        "note": None,
        "weight": "0 kg",
        "year": 2030,
    }
    schema = output_schema(outputs(pin=Event))["properties"]["pin"]
    assert schema["properties"].keys() == value.keys()
    jsonschema.validate(value, schema)
    assert encode(Event, {"price": 1}) == '{"price":1}'
    assert output_fault(Event, {}).path == "/pin/price"


def test_a_model_that_overrides_its_dump_is_obeyed():
    class Lean(BaseModel):
        kept: int | None = None
        dropped: int = 2

        def model_dump(self, exclude_none=True, **options):
            return super().model_dump(exclude={"dropped"}, exclude_none=exclude_none, **options)

    assert encode(Any, Lean()) == '{"kept":null}'


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def looped(value, field):
    field(value).append(value)
    return value


@pytest.mark.parametrize(
    ("kind", "value", "path", "reason"),
    [
        (int, "1", "", "expected integer, got string"),
        (int, True, "", "got boolean"),
        (int, 1.5, "", "got number"),
        (str, None, "", "got null"),
        (int | None, "1", "", "expected integer or null"),
        (Annotated[float, Field(ge=1)] | None, 0, "", "minimum: 1"),
        (Literal["a", "b"], "canary", "", 'enum: ["a", "b"]'),
        (list[int] | None, [1, "canary"], "/1", "expected integer"),
        (dict[str, int], {"01": "canary"}, "/01", "expected integer"),
        (tuple[int, str], (1, 2), "/1", "expected string"),
        (Tree, {"size": 1, "children": [{}]}, "/children/0/size", "required"),
        (Blob | Point, {}, "", "no single one"),
        (float, NAN, "", "finite"),
        (Any, {"a": [float("-inf")]}, "/a/0", "finite"),
        (Any, Decimal("NaN"), "", "finite"),
        (Tree, Tree(size=1, children=[Tree(size=NAN)]), "/children/0/size", "finite"),
        (Box, Box(content={"a": Box(content=NAN)}), "/content/a/content", "finite"),
        (Open, Open(more=Box(content=NAN)), "/more/content", "finite"),
        (str, "\ud800", "", "surrogate"),
        (list[str], ["\ud800"], "", "surrogate"),
        (dict, {"\ud800": 1}, "", "surrogate"),
        (dict, {1: 1, "1": 2}, "", "two keys"),
        (dict, {(1, 2): 1}, "", "tuple cannot be a key"),
        (Any, [object()], "/0", "type object has no JSON form"),
        (Box, Box(content=object()), "", "type object has no JSON form"),
        (Any, nested(129), "/0" * 128, "128"),
        (Any, looped([], lambda value: value), "/0" * 128, "contains itself"),
        (Any, looped(Box(content=[]), lambda box: box.content), "", "cannot be encoded"),
        (Any, looped(Tree(size=1), lambda tree: tree.children), "", "cannot be encoded"),
        pytest.param(int, 10**5000, "", "digits", id="huge"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_refusals(kind, value, path, reason):
    fault = output_fault(kind, value)
    assert fault.path == "/pin" + path
    assert reason in fault.message
    assert "canary" not in fault.message


def test_the_deepest_allowed_value_passes():
    assert json.loads(encode(list[list[Any]], nested(128))) == nested(128)


def test_an_undeclared_pin_is_refused_only_when_checked():
    schema = outputs(result=int, data=bytes)
    with pytest.raises(InvalidOutput, match='did you mean "result"'):
        output_encoder(schema, True).encode("results", 1)
    unchecked = output_encoder(schema, False)
    assert unchecked.encode("results", {"a": 1}) == b'{"a":1}'
    assert unchecked.encode("result", "text") == b'"text"'
    assert unchecked.encode("data", b"hi") == b'"aGk="'
    for name, value in [("result", NAN), ([], 1), (None, 1), ("\ud800", 1)]:
        with pytest.raises(InvalidOutput):
            unchecked.encode(name, value)


@pytest.mark.parametrize(
    "credentials",
    [
        APIKeyCredentials(provider="p", api_key="canary"),
        OAuth2Credentials(provider="p", access_token="canary", refresh_token="canary", scopes=[]),
        UserPasswordCredentials(provider="p", username="canary", password="canary"),
        HostScopedCredentials(provider="p", host="h", headers={"X-Key": "canary"}),
    ],
    ids=lambda credentials: credentials.type,
)
def test_credentials_are_never_encoded_in_clear(credentials):
    class Holder(BaseModel):
        held: type(credentials)

    for value in [
        credentials,
        {"a": [credentials]},
        Box(content=credentials),
        Holder(held=credentials),
        Blob.model_construct(data=b"", parts=credentials),
        SimpleNamespace(a=credentials),
    ]:
        for text in [encode(Any, value), repr(to_jsonable(value))]:
            assert "canary" not in text
            assert "**********" in text
    assert "canary" in repr(credentials.model_dump())


def test_to_jsonable_leaves_keys_and_floats_to_its_caller():
    assert to_jsonable({1: float("inf"), Shade.DARK: ()}) == {1: float("inf"), "dark": []}
    with pytest.raises(ValueError, match="no JSON form"):
        to_jsonable(object())


def test_a_pin_schema_never_reaches_for_another_document(tmp_path):
    other = tmp_path / "other.json"
    other.write_text("{}")
    with pytest.raises(InvalidOutput, match="not valid JSON Schema"):
        PinCheck({"$ref": other.as_uri()}).fault(1)


def test_a_broken_pin_schema_is_named_as_the_cause():
    with pytest.raises(InvalidOutput, match="not valid JSON Schema"):
        encode((str, SchemaField(json_schema_extra={"type": "file"})), "a")


scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)
ANY_IN, ANY_OUT = inputs(x=Any), outputs(x=Any)
BLOB_IN, BLOB_OUT = inputs(x=list[Blob]), outputs(x=list[Blob])
PINS = outputs(
    a=int,
    b=float | None,
    c=(str, SchemaField(max_length=2)),
    d=list[Any],
    e=list[int | str],
    f=dict[str, Any],
    g=dict[str, bool],
    h=(int | None, SchemaField(ge=0)),
    i=Literal[0, ""],
    j=tuple[Any, Any],
)


def echo(input_schema, output_schema, value):
    model = input_reader(input_schema).read(parse_input(json.dumps({"x": value})))
    return model.x, json.loads(output_encoder(output_schema, True).encode("x", model.x))


@quick
@given(values)
def test_any_json_value_comes_back_exactly(value):
    assert repr(echo(ANY_IN, ANY_OUT, value)[1]) == repr(value)


@quick
@given(st.binary())
def test_bytes_are_standard_base64_both_ways(data):
    sent = [{"data": base64.b64encode(data).decode(), "parts": []}]
    seen, returned = echo(BLOB_IN, BLOB_OUT, sent)
    assert (seen[0].data, returned) == (data, sent)


@quick
@given(values)
def test_the_shortcuts_agree_with_an_independent_validator(value):
    for name, schema in PINS.jsonschema()["properties"].items():
        fits = jsonschema.Draft202012Validator(schema).is_valid(value)
        assert (PINS.validate_field(name, value) is None) == fits, name
