"""The words for each change, from the schemas of real models."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from blockhost.contracts.diff import diff
from blockhost.contracts.export import Credential
from tests.contracts.contracts import contract, from_schemas, model


def changes(old, new):
    """Breaking changes start with "!"."""
    return ["!" * change.breaking + change.message for change in diff([old], [new]).changes]


def limited(kind, **limits):
    return Annotated[kind, Field(**limits)]


def pets(*kinds, name=str):
    members = [model(kind.title(), kind=Literal[kind], name=name) for kind in kinds]
    return Annotated[members[0] | members[1] | members[-1], Field(discriminator="kind")]


def tree(label):
    class Node(BaseModel):
        name: label
        children: list["Node"] = []

    return Node


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


# A wider type, a narrower one, and what lies between them.
NARROWINGS = [
    (Literal["a", "b c"], Literal["a"], '`x` {} the value "b c"'),
    (str, Literal["a", "b"], '`x` {} text other than "a", "b"'),
    (str | None, str, "`x` {} null"),
    (int | str, int, "`x` {} text"),
    (float, int, "`x` {} a number with a fraction"),
    (bool, Literal[True], "`x` {} the value false"),
    (Any, str, "`x` {} values other than text"),
    (int, limited(int, ge=1), "`x` {} an integer below 1"),
    (limited(float, le=1), limited(float, lt=1), "`x` {} a number of 1 or above"),
    (int, limited(int, multiple_of=5), "`x` {} an integer that is not a multiple of 5"),
    (str, limited(str, max_length=5), "`x` {} text of more than 5 characters"),
    (str, limited(str, pattern="^a"), '`x` {} text that does not match "^a"'),
    (str, datetime, '`x` {} text that is not in the format "date-time"'),
    (list[int], limited(list[int], min_length=1), "`x` {} a list with no items"),
    (list[int], set[int], "`x` {} a list with repeated items"),
    (list[dict[str, int | None]], list[dict[str, int]], "`x[]{{}}` {} null"),
    (tuple[str, int | None], tuple[str, int], "`x[1]` {} null"),
    (dict[Literal["a", "b"], int], dict[Literal["a"], int], '`x` {} the value "b" as a key'),
    (model(a=model(b=int | str)) | None, model(a=model(b=int)) | None, "`x.a.b` {} text"),
    (pets("cat", "dog", "eel"), pets("cat", "dog"), '`x` {} the variant "Eel"'),
    (tree(str | int), tree(str), "`x.name` {} an integer"),
]


@pytest.mark.parametrize(("wide", "narrow", "words"), NARROWINGS)
def test_an_input_may_widen_and_a_pin_may_narrow(wide, narrow, words):
    old, new = contract({"x": wide}, {"x": wide}), contract({"x": narrow}, {"x": narrow})
    assert changes(old, new) == [
        "!input " + words.format("no longer accepts"),
        "pin " + words.format("no longer gives"),
    ]
    assert changes(new, old) == [
        "input " + words.format("now also accepts"),
        "!pin " + words.format("may now give"),
    ]
    assert changes(old, old) == []


@pytest.mark.parametrize(
    ("old", "new", "as_input", "as_pin"),
    [
        ({"a": int}, {}, "!was removed", "!was removed"),
        ({"a": (int, 1)}, {}, "!was removed", "!was removed"),
        ({}, {"a": int}, "!is new and required", "is new"),
        ({}, {"a": (int, 1)}, "is new and optional", "is new"),
        ({"a": (int, 1)}, {"a": int}, "!is now required", "is now always present"),
        ({"a": int}, {"a": (int, 1)}, "is no longer required", "!may now be missing"),
    ],
)
def test_fields_come_and_go_at_any_depth(old, new, as_input, as_pin):
    def sentence(subject, words):
        return f"{'!' * words.startswith('!')}{subject} {words.removeprefix('!')}"

    assert changes(contract(old), contract(new)) == [sentence("input `a`", as_input)]
    before, after = ({"x": list[model(**fields)]} for fields in (old, new))
    assert changes(contract(before, before), contract(after, after)) == [
        sentence("input `x[].a`", as_input),
        sentence("pin `x[].a`", as_pin),
    ]


def test_a_pin_can_be_removed_but_is_never_required():
    assert changes(contract(pins={"a": int}), contract(pins={"b c": int})) == [
        "!pin `a` was removed",
        'pin `"b c"` is new',
    ]
    assert changes(contract(pins={"a": int}), contract(pins={"a": (int, 0)})) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (str, bytes, ["!input `x` no longer accepts text", "input `x` now also accepts bytes"]),
        (int | str, str | int, []),
        (limited(int, gt=0), limited(int, ge=1), []),
        (limited(str, description="a"), limited(str, title="b"), []),
        (model("A", a=int), model("B", a=int), []),
        ((int, 1), (int, 2), ["input `x` has another default"]),
        (
            model(a=int),
            model("Model", Closed, a=int),
            ["!input `x` no longer accepts fields that it does not declare"],
        ),
    ],
)
def test_other_changes_of_an_input(old, new, expected):
    assert changes(contract({"x": old}), contract({"x": new})) == expected


def test_a_change_inside_a_tagged_union_is_named():
    old, new = (contract({"x": pets("cat", "dog", name=kind)}) for kind in (str | None, str))
    assert changes(old, new) == ["!input `x.name` no longer accepts null"]


@pytest.mark.parametrize("rule", [{"not": {"const": 3}}, {"$ref": "https://example.invalid/a"}])
def test_what_cannot_be_judged_is_breaking_unless_it_stays_the_same(rule):
    old, new = (from_schemas({"properties": {"x": x}}, {}) for x in ({}, rule))
    words = f"!input `x` has other rules under {next(iter(rule))}, which cannot be shown to be safe"
    assert words in changes(old, new)
    assert changes(new, new) == []


def test_models_that_all_refer_to_each_other_give_one_finding_for_one_change():
    def web(last):
        links = {f"to{n}": {"$ref": f"#/$defs/{n}"} for n in range(25)}
        definitions = {str(n): {"type": "object", "properties": {**links}} for n in range(25)}
        definitions["24"]["properties"]["value"] = {"type": last}
        root = {"properties": {"x": {"$ref": "#/$defs/0"}}, "$defs": definitions}
        return from_schemas(root, {})

    [finding] = changes(web(["string", "null"]), web("string"))
    assert finding.startswith("!input `x.") and finding.endswith("value` no longer accepts null")


@pytest.mark.parametrize(
    ("change", "forth", "back"),
    [
        ({"id": "b"}, '!its id changed from "a" to "b"', '!its id changed from "b" to "a"'),
        ({"disabled": True}, "!it is now disabled", "it is no longer disabled"),
        ({"is_sensitive_action": True}, "!it is now a sensitive", "it no longer needs approval"),
        ({"name": "NewBlock"}, "!it was renamed to NewBlock", "!it was renamed to TestBlock"),
        ({"block_type": "AGENT"}, "!its type is now AGENT", "its type changed from AGENT"),
    ],
)
def test_changes_of_the_block_itself(change, forth, back):
    old = contract(id="a")
    [one], [other] = changes(old, replace(old, **change)), changes(replace(old, **change), old)
    assert one.startswith(forth) and other.startswith(back)


def test_a_block_with_another_name_and_id_is_another_block():
    found = changes(contract(name="ABlock"), contract(name="BBlock"))
    assert found == ["!the block was removed", "the block is new"]


def test_kinds_that_no_key_can_have_are_ignored_among_keys():
    def block(*kinds):
        keys = {"type": "object", "propertyNames": {"type": list(kinds)}}
        return from_schemas({"properties": {"x": keys}}, {})

    assert changes(block("string", "null", "integer"), block("string")) == []
    assert changes(block("string", "null"), block("null")) == [
        "!input `x` no longer accepts text as a key"
    ]


KEY = Credential("credentials", False, ["acme"], ["api_key", "oauth2"], ["read"])
CHOSEN = replace(KEY, discriminator="model", discriminator_mapping={"a": "acme"})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (None, KEY, "is new and optional"),
        (None, replace(KEY, required=True), "!is new and required"),
        (KEY, None, "!was removed"),
        (KEY, replace(KEY, required=True), "!is now required"),
        (KEY, replace(KEY, scopes=["read", "write"]), '!now needs the scope "write"'),
        (KEY, replace(KEY, scopes=[]), 'no longer needs the scope "read"'),
        (KEY, replace(KEY, types=["oauth2"]), '!no longer takes the type "api_key"'),
        (KEY, replace(KEY, providers=[]), "now takes any provider"),
        (replace(KEY, providers=[]), KEY, '!now takes only the provider "acme"'),
        (KEY, CHOSEN, "!must now match the input `model`"),
        (
            CHOSEN,
            replace(CHOSEN, discriminator_mapping={"a": "other"}),
            '!no longer takes the provider "acme" when `model` is "a"',
        ),
    ],
)
def test_changes_of_a_credential(old, new, words):
    def block(field):
        inputs = {"properties": {"credentials": {"const": repr(field)}} if field else {}}
        return from_schemas(inputs, {}, credential_fields=[field] if field else [])

    expected = f"{'!' * words.startswith('!')}credential `credentials` {words.removeprefix('!')}"
    assert changes(block(old), block(new)) == [expected]
