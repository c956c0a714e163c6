import pytest

from blockhost import limits
from blockhost.model.limits import Limits, resolve
from blockhost.sdk.limits import declared_limits


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("concurrency", value) for value in (0, -1, 1.5, "2", True, 2**31)),
        *(("rate", value) for value in ("5", "0/s", "1.5/s", "5/d", "5/sec", 5, "", "٥/s")),  # noqa: RUF001
        *(("timeout", value) for value in (0, "5", float("nan"), float("inf"))),
        ("workers", 0),
        ("group", ""),
        ("group", "two\nlines"),
        ("per", "user"),
    ],
)
def test_a_bad_limit_is_named(name, value):
    with pytest.raises(ValueError, match=f"`{name}` must be"):
        limits(**{name: value})


def test_a_subclass_inherits_what_it_does_not_set_and_changes_nothing_in_its_base():
    base = limits(concurrency=2, rate=" 5 / s ")(type("Base", (), {}))
    child = limits(concurrency=7)(type("Child", (base,), {}))
    assert declared_limits(child) == Limits(concurrency=7, rate="5/s")
    assert declared_limits(base) == Limits(concurrency=2, rate="5/s")


def test_the_decorator_belongs_on_a_class():
    with pytest.raises(TypeError, match="above the block's class"):
        limits(workers=1)(lambda: None)


def test_a_group_has_the_strictest_of_its_blocks_limits_but_each_keeps_its_timeout():
    found = resolve(
        {
            "A": Limits(concurrency=4, rate="5/s", timeout=9, group="g", per="credential"),
            "B": Limits(concurrency=2, rate="100/m", timeout=3, group="g"),
            "C": Limits(group="g"),
            "g": Limits(workers=1),
        },
        {},
    )
    assert [found[name] for name in "ABC"] == [
        Limits(2, "100/m", None, timeout, "g", "credential") for timeout in (9, 3, 3)
    ]
    assert found["g"] == Limits(workers=1)


def test_the_operator_wins_key_by_key_even_with_a_looser_limit():
    declared = {"A": Limits(1, "1/s", 1, 1, "g", "credential"), "B": Limits()}
    tables = {
        "g": Limits(concurrency=8, rate="9/s", per="host"),
        "A": Limits(concurrency=20),
        "B": Limits(group="g"),
    }
    assert resolve(declared, tables) == dict.fromkeys("AB", Limits(20, "9/s", 1, 1, "g"))
