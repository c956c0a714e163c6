"""Today's package serves whatever was written against the release. These need only Python."""

import pytest

from tests.release import command_line, exports, outputs, python_api, record
from tests.release.facts import RELEASES, SAMPLES, assert_unbroken, read_baseline
from tests.support.pages import ROOT


def test_python_names_and_signatures_are_kept():
    assert_unbroken(python_api.breaks(read_baseline("python.txt"), ROOT))


@pytest.fixture(scope="module")
def commands():
    return command_line.describe(ROOT)


def test_commands_flags_and_variables_are_kept(commands):
    assert_unbroken(command_line.compare(read_baseline("commands.txt"), commands))


def test_json_output_and_metrics_are_kept(commands):
    tour = outputs.Tour.take(ROOT)
    assert outputs.unvisited(commands, tour.json) == [], "add these to tests/release/outputs.py"
    assert_unbroken(
        outputs.compare_json(read_baseline("json.txt"), tour.json)
        + outputs.compare_metrics(read_baseline("metrics.txt"), tour.metrics)
    )


@pytest.mark.parametrize("release", RELEASES)
def test_a_released_schema_export_is_read_whole(release):
    assert_unbroken(exports.breaks(SAMPLES / release / "export.json", ROOT))


def test_the_baseline_has_the_output_of_every_command_with_json():
    commands, shapes = read_baseline("commands.txt"), read_baseline("json.txt")
    assert outputs.unvisited(commands, shapes) == []
    assert "blockhost list --json" in outputs.unvisited(commands, {})


def test_the_next_recording_finds_every_released_module():
    released = read_baseline("python.txt")
    modules = {name for name, fact in released.items() if fact == "module"}
    missed = modules - set(python_api.documented_modules(ROOT))
    assert {name for name in missed if not name.startswith("blockhost")} == set()


@pytest.mark.parametrize(("name", "reason"), [("0.1.0", "recorded already"), ("", "a name")])
def test_recording_never_replaces_a_sample(name, reason):
    with pytest.raises(SystemExit, match=reason):
        record.main(name)
