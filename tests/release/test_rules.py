"""Which differences count as a break."""

import pytest

from tests.release import outputs, python_api


@pytest.mark.parametrize(
    ("old", "new", "complaints"),
    [
        ("def (a)", "def (a, b=1, *, c=2, **kwargs)", []),
        ("def (a)", "def (a=1)", []),
        ("def (a, /)", "def (b)", []),
        ("def (*, a, b)", "def (b, a)", []),
        ("def (a=...)", "def (a=None)", []),
        ("def (a)", "static def (a)", []),
        ("abstract def (a)", "def (a)", []),
        ("read-only attribute", "attribute", []),
        ("class Exception", "class Exception ValueError", []),
        ("def (a)", "def (b)", ["no longer takes `a`", "now requires `b`"]),
        ("def (a)", "def (a, /)", ["no longer takes `a`"]),
        ("def (a, /)", "def ()", ["no longer takes `a`"]),
        ("def (a)", "def (*, a)", ["no longer takes `a` in position 1"]),
        ("def (a=1)", "def (b=1, a=1)", ["no longer takes `a` in position 1"]),
        ("def (a=1)", "def (a)", ["now requires `a`"]),
        ("def (*, a=1)", "def (*, a=2)", ["changed the default of `a` from 1 to 2"]),
        ("def (**kwargs)", "def ()", ["no longer takes **kwargs"]),
        ("def (*args)", "def (a=1, *args)", ["now gives `a` a value that went to *args"]),
        ("def ()", "async def ()", ["was `def ()` and is now `async def ()`"]),
        ("static def ()", "def ()", ["was `static def ()` and is now `def ()`"]),
        ("member 'a'", "member 'b'", ["was `member 'a'` and is now `member 'b'`"]),
        ("attribute", "read-only attribute", ["was `attribute` and is now `read-only attribute`"]),
    ],
)
def test_a_python_name(old, new, complaints):
    assert python_api.changes(old, new) == complaints


def test_a_class_may_gain_a_name_but_its_names_may_not_part():
    one = {"b.C": "class", "b.C.f": "def ()"}
    two = {"a.C": "class", "a.C.f": "def ()", "b.C": "same as a.C"}
    assert python_api.compare(one, two) == []
    assert python_api.compare(two, two | one) == ["b.C is no longer the same class as a.C"]


def test_a_new_abstract_method_breaks_subclasses():
    [complaint] = python_api.compare({"a.C": "class"}, {"a.C": "class", "a.C.f": "abstract def ()"})
    assert complaint.startswith("a.C.f is newly abstract")


def test_a_json_value_may_not_become_null():
    assert outputs.compare_json({".a": "null string"}, {".a": "string"}) == []
    assert outputs.compare_json({".a": "string"}, {".a": "null string"}) == [
        ".a was string and is now null string"
    ]


def test_a_metric_may_gain_a_label_but_not_change_its_type():
    released = {"m": "counter", "m{a=1}": "counter"}
    assert outputs.compare_metrics(released, {"m": "counter", "m{a=1,b=2}": "counter"}) == []
    assert outputs.compare_metrics(released, dict.fromkeys(released, "gauge")) == [
        "m was a counter and is now a gauge"
    ]
