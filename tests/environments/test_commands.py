"""The commands that load blocks, with environments."""

import json

import pytest

from tests.environments.kit import BarePython, write_block, write_config
from tests.support.host import cli

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    python = BarePython(folder / ".venv", vendor="VERSION = 1")
    write_block(folder / "own", "Own", "import click")
    write_block(folder / "bare", "Bare", "import vendor", fixture="vendor.VERSION == 1")
    write_config(folder, own={}, bare={"python": python.path})

    def run(*words):
        done = cli(*words, "--config=blockhost.toml", cwd=folder)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run.folder = folder
    return run


def test_show_names_the_environment(run):
    assert "environment bare" in run("show", "Bare")


def test_run(run):
    assert run("run", "Bare", '{"ask": "vendor.VERSION"}') == "answer: 1\n"


def test_test_runs_each_fixture_in_its_environment(run):
    results = json.loads(run("test", "--json"))["results"]
    assert {r["block"]: r["status"] for r in results} == {"Bare": "passed", "Own": "passed"}


def test_check_examines_each_block_in_its_environment(run):
    report = json.loads(run("check", "--json", "--fail-on=error"))
    assert {finding["block"] for finding in report["findings"]} == {"Bare", "Own"}


@pytest.mark.slow
def test_schema_and_generate_cover_all_environments(run):
    assert [b["name"] for b in json.loads(run("schema", "export"))["blocks"]] == ["Bare", "Own"]
    run("generate", "--lang=typescript", "--out=gen")
    generated = "".join(file.read_text() for file in (run.folder / "gen").iterdir())
    assert "BareInput" in generated and "OwnInput" in generated


def test_env_build_checks_every_python_and_reports_each_failure(tmp_path):
    sound, lacking = BarePython(tmp_path / "a"), BarePython(tmp_path / "b", without=["msgspec"])
    config = write_config(tmp_path, lacking={"python": lacking.path}, sound={"python": sound.path})
    done = cli("env", "build", "--config", config)
    assert (done.returncode, done.stdout) == (1, f"sound: {sound.path}\n")
    assert "msgspec is missing" in done.stderr
