import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from benchmarks import chart, publish, tables
from benchmarks.__main__ import parse_options
from benchmarks.rows import ROWS, TARGETS, rounds_of
from benchmarks.servers import HERE
from benchmarks.stats import verdicts

MANUAL = HERE.parent / "docs" / "performance.md"


@pytest.fixture
def results():
    return json.loads(publish.RESULTS.read_text())


def test_the_pages_agree_with_the_results():
    for path, text in publish.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `make -C benchmarks report`"


def test_the_results_cover_every_case_and_target(results):
    assert verdicts(results["rows"]).keys() == TARGETS.keys()
    for row, cases in ROWS.items():
        counts = {case: len(samples) for case, samples in results["rows"][row].items()}
        assert counts == dict.fromkeys(cases, rounds_of(row, results["rounds"]))


@pytest.mark.parametrize(("ours", "words"), [(25, "4.0{} cheaper"), (150, "1.5{} the cost")])
def test_the_headline_tells_a_win_from_a_loss(results, ours, words):
    for row in ("batch", "tiny"):
        for case, samples in results["rows"][row].items():
            for sample in samples:
                sample["cpu_us"] = ours if case == "blockhost" else 100
    lines = [
        line for line in tables.headline(results).splitlines() if re.search("batch|tiny", line)
    ]
    assert lines and all(words.format(tables.TIMES) in line for line in lines)


def test_the_charts_bars_are_in_proportion(results):
    for case, value in {"blockhost": 100, "floor": 50, "fastapi": 200, "mcp": 400}.items():
        results["rows"]["tiny"][case] = [{"cpu_us": value}]
    boxes = ElementTree.fromstring(chart.draw(results)).iterfind("{*}rect[@height='15']")
    widths = [float(box.get("width")) for box in boxes][:4]
    assert [width / widths[0] for width in widths] == [1, 0.5, 2, 4]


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
