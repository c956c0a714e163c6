"""A pin is encoded by its declared type, and nothing is lost or invented."""

import array
import dataclasses
import email
import io
import itertools
import json
import sqlite3
import threading
from collections import OrderedDict, UserList, deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from xml.etree.ElementTree import Element

import pydantic
import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    PlainSerializer,
    RootModel,
    SerializeAsAny,
    SkipValidation,
    WrapSerializer,
    computed_field,
    field_serializer,
)
from typing_extensions import TypedDict

from blockhost import BlockSchemaOutput, SchemaField
from blockhost.sdk.values.outputs import output_encoder
from tests.sdk.schemas import encode, inputs, output_fault, outputs, paths, read, refusal

T = TypeVar("T")
NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)


class User(BaseModel):
    name: str


class Stored(User):
    secret: str = "canary"

    @computed_field
    @property
    def hint(self) -> str:
        return "canary"


class OwnDump(Stored):
    def model_dump(self, **options):
        return super().model_dump(**options)


class Row(BaseModel):
    name: str
    secret: str = "canary"


class Reply(BaseModel):
    user: User


class Mixed(BaseModel):
    user: bytes | User


class RowReply(BaseModel):
    user: Row


class Page(BaseModel, Generic[T]):
    user: T


class Entry(TypedDict):
    user: User


@dataclasses.dataclass
class Held:
    user: User


@dataclasses.dataclass
class HeldMore(Held):
    secret: str = "canary"


@pydantic.dataclasses.dataclass
class Checked:
    user: User


@dataclasses.dataclass
class CheckedMore(Checked):
    secret: str = "canary"


class Pair(NamedTuple):
    user: User


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class StoredDog(Dog):
    secret: str = "canary"


ANN, SENT = Stored(name="Ann"), {"name": "Ann"}


@pytest.mark.parametrize(
    ("kind", "value", "sent"),
    [
        *[(k, ANN, SENT) for k in (User, User | None, Cat | User, User | dict | str)],
        (SkipValidation[User], ANN, SENT),
        (Annotated[User, AfterValidator(lambda user: user)], ANN, SENT),
        (User, OwnDump(name="Ann"), SENT),
        (User, Row(name="Ann"), SENT),
        (User, SimpleNamespace(name="Ann", secret="canary"), SENT),
        *[(k[User], [ANN], [SENT]) for k in (list, Sequence, deque, Iterable)],
        (list[User], map(Stored.model_validate, [SENT]), [SENT]),
        (list[Cat] | list[User], [ANN], [SENT]),
        (tuple[int, User], (1, ANN), [1, SENT]),
        (tuple[User, ...], (ANN, ANN), [SENT, SENT]),
        (Pair, Pair(ANN), [SENT]),
        (RootModel[list[User]], [ANN], [SENT]),
        *[(k[str, User], {"a": ANN}, {"a": SENT}) for k in (dict, Mapping, OrderedDict)],
        *[(k, {"user": ANN}, {"user": SENT}) for k in (Reply, Entry, Held, Reply | Cat)],
        (Entry, {"user": ANN, "secret": "canary"}, {"user": SENT}),
        (Mixed, Mixed(user=ANN), {"user": SENT}),
        (Reply, RowReply(user=Row(name="Ann")), {"user": SENT}),
        (Page[User], Page(user=ANN), {"user": SENT}),
        (Held, HeldMore(ANN), {"user": SENT}),
        (Checked, CheckedMore(ANN), {"user": SENT}),
        (Annotated[Cat | Dog, Field(discriminator="kind")], StoredDog(), {"kind": "dog"}),
    ],
)
def test_undeclared_fields_are_not_sent(kind, value, sent):
    assert json.loads(encode(kind, value)) == sent


@pytest.mark.parametrize("kind", [Any, Stored, User | Stored, SerializeAsAny[User]])
def test_a_type_that_admits_the_fields_sends_them(kind):
    sent = {"name": "Ann", "secret": "canary", "hint": "canary"}
    assert json.loads(encode(list[kind], [ANN])) == [sent]


def test_a_pin_declared_as_any_model_sends_each_model_whole():
    assert encode(BaseModel, User(name="Bo")) == '{"name":"Bo"}'
    assert encode(list[BaseModel] | None, [User(name="Bo"), {"n": 1}]) == '[{"name":"Bo"},{"n":1}]'
    assert encode(User | BaseModel, ANN) == encode(User, ANN)


def test_dropped_fields_are_logged_once_without_their_values(caplog):
    encoder = output_encoder(outputs(users=list[User]), True)
    for users in ([User(name="Bo")], [ANN, ANN], [ANN]):
        encoder.encode("users", users)
    (message,) = caplog.messages
    assert "secret, hint" in message and "SerializeAsAny[User]" in message
    assert "canary" not in message


@pytest.mark.parametrize(
    ("kind", "value", "warnings"),
    [
        (User, ANN, 1),
        (list[User | int] | None, [1, User(name="Bo"), ANN, ANN], 1),
        (dict[str, tuple[int, Reply]], {"k": (1, Reply(user=ANN))}, 1),
        (RootModel[list[User]], [ANN], 1),
        (list[User], [User(name="Bo")] * 500 + [ANN, User(name="Cy")], 1),
        (User, User(name="Bo"), 0),
        (User | Stored, ANN, 0),
        (SerializeAsAny[User], ANN, 0),
        (Annotated[User, Field(exclude=True)], ANN, 0),
        (Annotated[User, PlainSerializer(lambda user: user.name)], ANN, 0),
    ],
)
def test_fields_dropped_inside_a_model_are_logged_once(caplog, kind, value, warnings):
    holder = pydantic.create_model("Holder", inner=(kind, ...))
    encoder = output_encoder(outputs(holder=holder), True)
    for _ in range(2):
        encoder.encode("holder", holder(inner=value))
    assert len(caplog.messages) == warnings
    assert all("secret, hint" in m and "SerializeAsAny[User]" in m for m in caplog.messages)


def test_the_search_for_dropped_fields_does_not_compute_a_field_again():
    counter = itertools.count()

    class Numbered(Reply):
        @computed_field
        @property
        def number(self) -> int:
            return next(counter)

    encode(Numbered, Numbered(user=ANN))
    assert next(counter) == 1


Cents = Annotated[Decimal, PlainSerializer(lambda d: int(d * 100), return_type=int)]
Epoch = Annotated[datetime, PlainSerializer(lambda at: at.timestamp())]
Day = Annotated[datetime, PlainSerializer(lambda at: f"{at:%F}", return_type=str)]
Loud = Annotated[str, WrapSerializer(lambda text, inner: inner(text).upper())]


@dataclasses.dataclass
class Priced:
    price: Cents
    exact: Annotated[Decimal, Field(serialization_alias="Exact")]


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        (Cents, Decimal("1.5"), "150"),
        (Cents | None, None, "null"),
        (dict[Loud, list[Cents | str]], {"k": [Decimal(1), "x"]}, '{"K":[100,"x"]}'),
        (Epoch, NOON, "1893585600.0"),
        (Day, NOON, '"2030-01-02"'),
        (Day, "2030-01-02", '"2030-01-02"'),
        (Loud, "a", '"A"'),
        (Priced, Priced(Decimal(1), Decimal("1.10")), '{"price":100,"Exact":1.10}'),
    ],
)
def test_serializers_run_at_any_depth(kind, value, text):
    assert encode(kind, value) == text


def test_the_outputs_own_serializers_and_settings_apply():
    class Output(BlockSchemaOutput, ser_json_timedelta="float"):
        size: int = SchemaField()
        took: timedelta = SchemaField()

        @field_serializer("size")
        def with_unit(self, size, info) -> str:
            return f"{info.field_name} {10 // size}"

    encoder = output_encoder(Output, True)
    assert encoder.check(("size", 2))[2] == b'"size 5"'
    assert encoder.check(("took", timedelta(seconds=2)))[2] == b"2.0"
    assert "ZeroDivisionError" in Output.validate_field("size", 0)


class Price(BaseModel, strict=True):
    amount: Decimal


@pytest.mark.parametrize(
    "digits", ["12345678901234567.89", "1.000000000000000001", "2.50", "-1.5E-400", "0E-8", "7"]
)
def test_a_decimal_keeps_its_digits_both_ways(digits):
    exact = Decimal(digits)
    schema = inputs(a=Decimal, b=dict[str, list[Decimal | None]], c=Price, d=Any, e=float)
    text = '{"a": N, "b": {"k": [N, "N"]}, "c": {"amount": N}, "d": N, "e": N}'
    got = read(schema, text.replace("N", digits).encode())
    assert {repr(each) for each in [got.a, *got.b["k"], got.c.amount]} == {repr(exact)}
    assert repr((got.d, got.e)) == repr((json.loads(digits), float(digits)))
    for kind in (Decimal, float, Any, Decimal | None):
        assert encode(list[kind], [exact]) == f"[{digits}]"
    assert encode(dict[Decimal, Decimal], {exact: exact}) == f'{{"{digits}":{digits}}}'
    assert encode(Price, got.c) == f'{{"amount":"{digits}"}}'


def test_a_decimals_limits_see_every_digit():
    above_one = Annotated[Decimal, Field(gt=1)]
    assert encode(above_one, Decimal("1.000000000000000001")) == "1.000000000000000001"
    assert "exclusiveMinimum" in output_fault(above_one, Decimal("1.0")).message
    assert "expected integer" in output_fault(int, Decimal("1.000000000000000001")).message
    assert paths(refusal(inputs(x=above_one), b'{"x": 0.99999999999999999999}')) == ["/x"]
    either = inputs(x=list[Decimal | float])
    got = read(either, b'{"x": [1.5, 1.000000000000000001]}').x
    assert repr(got) == repr([1.5, Decimal("1.000000000000000001")])


class Empty:
    pass


class Slotted(Empty):
    __slots__ = ("hidden",)


class Box(BaseModel, arbitrary_types_allowed=True):
    content: Any = None
    file: Annotated[io.BytesIO | None, pydantic.WithJsonSchema({})] = None


def labelled(value):
    value.label = "x"
    return value


@pytest.mark.parametrize(
    ("value", "name", "way_out"),
    [
        (io.BytesIO(b"a\n"), "_io.BytesIO", "read()"),
        (io.BytesIO, "type", "an instance"),
        (labelled(KeyError("k")), "KeyError", "raise it"),
        (Empty(), f"{__name__}.Empty", "convert"),
        (labelled(Slotted()), "Slotted", "convert"),
        (labelled(lambda: 1), "function", "convert"),
        (json, "module", "convert"),
        (email.message_from_string("A: b\n\nbody"), "email.message.Message", "as_string()"),
        (Element("a"), "xml.etree.ElementTree.Element", "convert"),
        (labelled(threading.local()), "_thread._local", "convert"),
        (itertools.repeat(0), "itertools.repeat", "list()"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_object_whose_content_is_hidden_is_refused_by_name(value, name, way_out):
    for holder in (value, {"a": [value]}, Box(content=value)):
        message = output_fault(Any, holder).message
        assert f"{name} has no JSON form" in message and way_out in message


def test_a_file_in_a_models_field_is_not_sent_as_lines():
    assert "BytesIO" in output_fault(Box, Box(file=io.BytesIO(b"a\n"))).message


def test_other_containers_send_their_content():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    row = database.execute("select 1 as n").fetchone()
    database.close()
    values = [row, zip("a", [1], strict=True), UserList([1]), array.array("i", [1]), range(1)]
    assert encode(Any, values) == '[{"n":1},[["a",1]],[1],[1],[0]]'
    assert encode(Any, [labelled(Empty()), SimpleNamespace()]) == '[{"label":"x"},{}]'
    assert output_encoder(outputs(pin=Any), True).check(("pin", iter([1])))[1] == [1]
