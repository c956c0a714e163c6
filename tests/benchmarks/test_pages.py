import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from benchmarks import chart, publish, tables
from benchmarks.__main__ import parse_options
from benchmarks.rows import ROWS
from benchmarks.servers import HERE
from benchmarks.stats import verdicts
from benchmarks.targets import TARGETS

MANUAL = HERE.parent / "docs" / "performance.md"


@pytest.fixture
def results():
    return json.loads(publish.RESULTS.read_text())


def test_the_pages_agree_with_the_results():
    for path, text in publish.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `make -C benchmarks report`"


def test_each_recorded_row_is_whole_and_judged(results):
    judged = {verdict.target.row for verdict in verdicts(results["rows"]).values()}
    assert judged == results["rows"].keys() <= ROWS.keys()
    for cases in results["rows"].values():
        assert len({len(samples) for samples in cases.values()}) == 1


def made_up(results, ours):
    """Results with every case, in which each figure of a peer is 100."""
    metrics = {"p99_us", "generator_cores", *(target.metric for target in TARGETS.values())}
    results["rows"] = {
        row: {
            name: [dict.fromkeys(metrics, ours if case.server.kind == "blockhost" else 100)]
            for name, case in cases.items()
        }
        for row, cases in ROWS.items()
    }
    return results


@pytest.mark.parametrize(("ours", "words"), [(25, "4.00{} better"), (150, "1.50{} worse")])
def test_the_headline_tells_a_win_from_a_loss(results, ours, words):
    lines = re.findall(r"^\| A .*", tables.headline(made_up(results, ours)), re.MULTILINE)
    assert all(words.format(tables.TIMES) in line for line in lines)
    assert any("paced" in line for line in lines)


def test_a_whole_run_has_a_line_for_every_target_and_case(results):
    results = made_up(results, 50)
    assert len(tables.targets(results).splitlines()) == 2 + len(TARGETS)
    assert len(tables.details(results).splitlines()) == 2 + sum(map(len, ROWS.values()))


def test_the_charts_bars_are_in_proportion(results):
    costs = {"blockhost": 100, "floor": 50, "fastapi": 200, "mcp": 400}
    results["rows"] = {"tiny": {case: [{"cpu_us": value}] for case, value in costs.items()}}
    boxes = ElementTree.fromstring(chart.draw(results)).iterfind("{*}rect[@height='15']")
    widths = [float(box.get("width")) for box in boxes]
    assert [width / widths[0] for width in widths] == pytest.approx([1, 0.5, 2, 4], rel=0.01)


def test_filling_a_region_keeps_the_rest_and_needs_both_marks(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("above\n<!-- a -->\nold\n<!-- /a -->\nbelow\n<!-- b -->\n")
    assert publish.fill(page, a="new") == (
        "above\n<!-- a -->\n\nnew\n\n<!-- /a -->\nbelow\n<!-- b -->\n"
    )
    with pytest.raises(ValueError, match="<!-- /b -->"):
        publish.fill(page, b="new")


def test_the_manuals_flags_exist():
    commands = re.findall(r"^make bench ARGS=(.+?) +#", MANUAL.read_text(), re.MULTILINE)
    quick, save = (parse_options(shlex.split(command.strip('"'))) for command in commands)
    assert (quick.rows, quick.rounds, quick.save) == (["tiny", "stream"], 3, False)
    assert (save.rows, save.save) == (list(ROWS), True)


@pytest.mark.parametrize(
    "flags",
    [
        "--save --rows tiny",
        "--save --servers mcp",
        "--save --serve-args=x",
        "--rows x",
        "--rounds 0",
    ],
)
def test_a_partial_or_meaningless_run_is_refused(flags):
    with pytest.raises(SystemExit) as stopped:
        parse_options(flags.split())
    assert stopped.value.code == 2
