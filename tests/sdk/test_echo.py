"""What pydantic reads from JSON is accepted as an input, and can be sent back as an output."""

import dataclasses
import json
import random
import re
from collections import OrderedDict, deque
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag, IntEnum, IntFlag
from fractions import Fraction
from ipaddress import IPv4Network
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import pytest
from pydantic import (
    AfterValidator,
    AnyUrl,
    Base64Str,
    Base64UrlBytes,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainSerializer,
    Secret,
    SecretStr,
    StringConstraints,
    Tag,
    ValidationError,
    create_model,
)
from typing_extensions import TypedDict

from blockhost.sdk.errors import InvalidInput
from blockhost.sdk.values.outputs import output_encoder
from blockhost.sdk.values.wire_schema import output_schema
from tests.sdk.schemas import inputs, output_fault, outputs, paths, read, refusal


class Right(IntFlag):
    READ = 1
    WRITE = 2


class Mode(Flag):
    A = 1
    B = 4


class Rate(Enum):
    LOW = Decimal("0.5")


class Level(IntEnum):
    HIGH = 2


class Side(Enum):
    BUY = "buy"


class Span(NamedTuple):
    start: date
    size: int = 0


@dataclasses.dataclass
class Spot:
    x: int


class Aliased(TypedDict):
    first_name: Annotated[str, Field(alias="firstName")]


class Sloppy(BaseModel):
    count: int = None
    name: str = Field("", min_length=1)
    tags: list[str] = Field(default_factory=list, min_length=1)
    percent: Annotated[float, Field(le=1), AfterValidator(lambda share: share * 100)] = 0


class PythonPatterns(BaseModel, regex_engine="python-re"):
    text: str = Field(pattern=r"(?a)^(?P<c>\w)(?P=c)\Z")


class Named(BaseModel):
    name: str


class Sized(Named):
    size: int = 0


def only_json(value, info):
    if info.mode != "json":
        raise ValueError("not JSON")
    return value


def text(**limits):
    return Annotated[str, StringConstraints(**limits)]


BY_FUNCTION = Annotated[
    Annotated[Named, Tag("n")] | Annotated[Sized, Tag("s")],
    Discriminator(
        lambda v: "s" if "size" in dict(v if isinstance(v, dict | Named) else {}) else "n"
    ),
]
# Each type comes with values that it accepts. It is also offered the values of the others.
KINDS = [
    (int, [2**62, "5", 1.0]),
    (float | str, [0.1, "x"]),
    (bool | None, [True, None]),
    (Any, [{"a": [1]}]),
    (text(pattern=r"^\w+\s?\d*$"), ["Zoë", "a\u2003٣"]),
    (text(pattern=r"^[[:alpha:]]\p{Greek}\z"), ["aβ"]),
    (text(pattern=re.compile("^[a-z]+$", re.IGNORECASE)), ["AB", "ab\n"]),
    (text(to_upper=True, max_length=1), ["ß"]),
    (dict[text(pattern=r"^\w+\z"), int], [{"é": 1}]),
    (PythonPatterns, [{"text": "aa"}]),
    (Annotated[float, Field(multiple_of=0.1)], [0.1 + 0.2, 0.3]),
    (Annotated[Decimal, Field(gt=0, multiple_of=Decimal("0.01"))], ["12345678901234567.89", 0.07]),
    (Annotated[Decimal, Field(max_digits=5, decimal_places=2)], ["1E+2", "1.500"]),
    (Right, [0, 3, 8]),
    (Mode, [5]),
    (dict[Right, Level], [{"1": 2}]),
    (dict[int, Side], [{"1": "buy"}]),
    (dict[date, bool], [{"2030-01-02": True}]),
    (Literal[1, "a", None], [1, "a"]),
    (datetime, ["2030-01-02T03:04:05", "2030-01-02T03:04:05.5+01:00"]),
    (date | time, ["2030-01-02", "03:04"]),
    (timedelta, ["-PT1.5S"]),
    (UUID, [str(UUID(int=1))]),
    (Path, ["a/b"]),
    (AnyUrl, ["https://example.com"]),
    (IPv4Network, ["192.0.2.0/24"]),
    (complex, ["1+2j"]),
    (Fraction, ["1/3"]),
    (re.Pattern, ["a+"]),
    (Base64Str, ["aGk="]),
    (Base64UrlBytes, ["-_8="]),
    (Annotated[SecretStr, Field(min_length=12)], ["a dozen or more"]),
    (Secret[int], [5]),
    (set[SecretStr], [["a", "b"]]),
    (Annotated[date, PlainSerializer(lambda day: day.year)], ["2030-01-02"]),
    (frozenset[int], [[1, 1, 2]]),
    (OrderedDict[str, int], [{"a": 1}]),
    (Span, [["2030-01-02"]]),
    (Spot, [{"x": 1}]),
    (Aliased, [{"firstName": "A"}]),
    (Sloppy, [{}, {"percent": 0.5}]),
    (Named | Sized, [{"name": "a", "size": 1}]),
    (BY_FUNCTION, [{"name": "a", "size": 1}, {"name": "a"}]),
]
EVERY_VALUE = [value for _, values in KINDS for value in values]


def model_of(kind, strict):
    return create_model("Model", __config__=ConfigDict(strict=strict), field=(kind, ...))


WRAPPERS = [
    lambda kind: (list[kind], lambda value: [value]),
    lambda kind: (Sequence[kind], lambda value: [value]),
    lambda kind: (deque[kind], lambda value: [value]),
    lambda kind: (tuple[int, kind], lambda value: [1, value]),
    lambda kind: (dict[str, kind], lambda value: {"k": value}),
    lambda kind: (kind | None, lambda value: value),
    lambda kind: (list[kind] | list[Spot] | Side, lambda value: [value]),
    lambda kind: (TypedDict("Dict", {"field": kind}), lambda value: {"field": value}),
    lambda kind: (dataclasses.make_dataclass("Data", [("f", kind)]), lambda value: {"f": value}),
    lambda kind: (model_of(kind, strict=False), lambda value: {"field": value}),
    lambda kind: (model_of(kind, strict=True), lambda value: {"field": value}),
]


def echo_all(kind, values):
    """Returns how many of the values were accepted."""
    schema, encoder = inputs(x=kind), output_encoder(outputs(x=kind), True)
    accepted = 0
    for value in values:
        try:
            got = read(schema, {"x": value}).x
        except InvalidInput:
            with pytest.raises((ValidationError, TypeError)):
                schema.model_validate_json(json.dumps({"x": value}))
            continue
        encoder.check(("x", got))
        accepted += 1
    return accepted


@pytest.mark.parametrize("index", range(len(KINDS)))
def test_any_value_that_is_accepted_echoes(index):
    kind, own = KINDS[index]
    chance = random.Random(index)
    assert echo_all(kind, own) == len(own)
    echo_all(kind, EVERY_VALUE)
    for wrappers in [WRAPPERS[-1:], *(chance.choices(WRAPPERS, k=n) for n in (1, 2, 3))]:
        nested, values = kind, own + chance.sample(EVERY_VALUE, 5)
        for wrapper in wrappers:
            nested, wrap = wrapper(nested)
            values = [*map(wrap, values)]
        echo_all(nested, values)


@pytest.mark.parametrize(
    ("kind", "value", "reason"),
    [
        (text(pattern=r"^\w+$"), "a b", "pattern"),
        (text(pattern=r"^\w+$", max_length=2), "Zoë", "maxLength"),
        (list[text(pattern=r"^\w+$")], ["ë", 1], "expected string"),
        (PythonPatterns, {"text": "ab"}, "pattern"),
        (Annotated[float, Field(multiple_of=0.1)], 0.25, "multipleOf"),
        (Annotated[int, Field(le=1), AfterValidator(abs)], 2, "maximum"),
        ((int, Field(None)), None, "got null"),
        (Mode, 2, "enum"),
        (Sloppy, {"count": "1"}, "expected integer"),
        (Sloppy, Sloppy.model_construct(percent="1"), "expected number"),
        (create_model("Shut", __config__=ConfigDict(extra="forbid")), {"a": 1}, "additional"),
    ],
)
def test_what_pydantic_would_refuse_is_still_refused(kind, value, reason):
    assert reason in output_fault(kind, value).message


def test_an_enum_is_sent_as_its_schema_lists_it():
    schema = outputs(rate=Rate, mode=Mode)
    published = output_schema(schema)["properties"]
    assert published["mode"]["enum"] == [1, 4, 0, 5]
    sent = output_encoder(schema, True).encode("rate", Rate.LOW)
    assert [json.loads(sent)] == published["rate"]["enum"]


@pytest.mark.parametrize(
    ("kind", "given"),
    [(int, "5"), (date, 86_400), (Level, "2"), (tuple[int], ["1"]), (bool, 1), (Spot, {"x": "1"})],
)
def test_a_strict_model_stays_strict(kind, given):
    error = refusal(inputs(x=model_of(kind, strict=True)), {"x": {"field": given}})
    assert paths(error)[0].startswith("/x/field")


def test_strict_bytes_and_fields():
    schema = inputs(
        a=model_of(bytes, strict=True),
        b=(set[Annotated[UUID, Field(strict=True)]], Field(strict=True)),
    )
    got = read(schema, {"a": {"field": "aGk="}, "b": [str(UUID(int=1))]})
    assert (got.a.field, got.b) == (b"hi", {UUID(int=1)})


def test_a_validator_that_insists_on_json_gets_it():
    assert read(inputs(x=Annotated[int, BeforeValidator(only_json)]), {"x": 1}).x == 1
