import pytest

from benchmarks import tables
from benchmarks.measure import turns
from benchmarks.rows import ROWS
from benchmarks.stats import Spread, judge, verdicts
from benchmarks.targets import TARGETS, Target


def row(**cases):
    return {name: [{"cpu_us": value} for value in values] for name, values in cases.items()}


def test_an_outlier_widens_the_spread_and_leaves_the_median():
    assert Spread.of([5, 900, 4, 6, 5]) == Spread(median=5, low=4, high=900)


def test_a_ratio_is_that_of_the_medians_and_its_range_that_of_the_rounds():
    target = Target("", "", "cpu_us", "peer", "at most", 2)
    verdict = judge(target, row(blockhost=[10, 40, 90], peer=[5, 40, 30]))
    assert verdict.figure == Spread(median=40 / 30, low=1, high=3)
    assert (verdict.ours.median, verdict.theirs.median) == (40, 30)


@pytest.mark.parametrize(
    ("rule", "theirs", "ours", "met"),
    [
        ("at most", "peer", 200, True),
        ("at most", "peer", 201, False),
        ("at least", "peer", 200, True),
        ("at least", "peer", 199, False),
        ("cheaper", "peer", 50, True),
        ("cheaper", "peer", 51, False),
        ("cheaper", "peer", 200, False),
        ("at most", None, 2, True),
        ("at most", None, 3, False),
        (None, "peer", 1, None),
    ],
)
def test_a_verdict_turns_at_its_bound(rule, theirs, ours, met):
    target = Target("", "", "cpu_us", theirs, rule, 2)
    assert judge(target, row(blockhost=[ours], peer=[100])).met is met


def test_a_partial_run_is_judged_on_what_it_measured():
    assert list(verdicts({"tiny": row(blockhost=[1], floor=[1])})) == ["tiny-floor"]


def test_every_target_names_cases_that_exist():
    for target in TARGETS.values():
        assert {target.ours, target.theirs} - {None} <= ROWS[target.row].keys(), target


def test_the_table_shows_a_loss_as_a_cost_and_a_miss():
    results = {"rows": {"tiny": row(blockhost=[200, 300, 400], mcp=[200, 200, 200])}}
    cells = [cell.strip() for cell in tables.targets(results).splitlines()[-1].split("|")]
    assert cells[2:4] == ["300 µs", "MCP: 200 µs"]
    assert cells[4:6] == [f"1.50{tables.TIMES} worse", "1.00\N{EN DASH}2.00"]
    assert cells[7] == "**missed**"


def test_a_higher_rate_is_better():
    rates = {"2 workers": [{"per_second": 109}], "1 worker": [{"per_second": 75.6}]}
    assert f"1.44{tables.TIMES} better" in tables.targets({"rows": {"cpu": rates}})


def test_rounds_are_interleaved_and_alternate():
    assert "".join(turns(["a", "b", "c"], 3)) == "abccbaabc"
