"""Each check that needs only Python names the breaks in a copy, and ignores its additions."""

import shutil

import pytest

from tests.release import command_line, exports, outputs, python_api
from tests.release.copies import append, replace
from tests.release.facts import SAMPLES, assert_unbroken, read_baseline
from tests.support.pages import ROOT

EXPORT = SAMPLES / "0.1.0/export.json"


@pytest.fixture
def copy(tmp_path):
    for folder in ("blockhost", "blocks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def edit(copy, changes):
    replace(copy / "blockhost", "**/*.py", changes)


def test_a_break_fails_with_its_name():
    with pytest.raises(AssertionError, match="--listen was removed"):
        assert_unbroken(["--listen was removed"])


def test_changed_python_names(copy):
    renamed = ["run_once", "MockObject", "ZEROBOUNCE", "optimized_description"]
    edit(copy, {rf"\b{name}\b": f"{name}2" for name in renamed})
    edit(copy, {r"\bautoescape: bool = True": "autoescape: bool = False"})
    append(copy / "blockhost/v1/blockhost_pb2_grpc.py", "del BlockServiceServicer.RunBatch\n")
    append(
        copy / "blockhost/client/__init__.py",
        "__all__.remove('TLS')\n"
        "Client.close = lambda self, wait: None\n"
        "Client.added = lambda self: None\n"
        "Host.stop = lambda self, timeout=60, added=None: None\n"
        "class StartError(Exception): pass\n",
    )
    assert sorted(python_api.breaks(read_baseline("python.txt"), copy)) == [
        "backend.util.mock.MockObject was removed",
        "blockhost.Block.optimized_description was removed",
        "blockhost.Block.run_once was removed",
        "blockhost.ProviderName.ZEROBOUNCE was removed",
        "blockhost.TextFormatter.__init__ changed the default of `autoescape` from True to False",
        "blockhost.client.Client.close now requires `wait`",
        "blockhost.client.StartError no longer extends ClientError",
        "blockhost.client.StartError.outputs was removed",
        "blockhost.client.TLS was removed",
        "blockhost.v1.blockhost_pb2_grpc.BlockServiceServicer.RunBatch was removed",
    ]


def test_changed_commands(copy):
    append(
        copy / "blockhost/cli/main.py",
        """
import click, copy
serve = cli.get_command(None, "serve")
cli.get_command(None, "dev").params = list(map(copy.copy, serve.params))  # It shares them.
flags = {flag.opts[0]: flag for flag in serve.params}
serve.params.remove(flags["--strict"])
serve.params += [click.Option(["--added"]), click.Option(["--needed"], required=True)]
flags["--kill-grace"].default = "3s"
flags["--file-ttl"].default = "60m"
flags["--isolation"].type = click.Choice(["shared", "added"])
flags["--max-runs"].envvar = "BLOCKHOST_RUNS"
flags["--preload"].multiple = False
flags["--reload"].is_flag = False
flags["--workers"].type = click.IntRange(min=2)
del cli.get_command(None, "vault").commands["slot"]
""",
    )
    found = command_line.compare(read_baseline("commands.txt"), command_line.describe(copy))
    assert sorted(found) == [
        "blockhost serve --isolation no longer takes exclusive",
        "blockhost serve --kill-grace changed its default from 2.0 to 3.0",
        "blockhost serve --max-runs no longer reads BLOCKHOST_MAX_RUNS",
        "blockhost serve --needed is new and required",
        "blockhost serve --preload can no longer be repeated",
        "blockhost serve --reload changed its kind from flag to text",
        "blockhost serve --strict was removed",
        "blockhost serve --workers no longer takes less than 2",
        "blockhost vault slot was removed",
    ]


@pytest.mark.slow
def test_changed_json_and_metrics(copy):
    edit(
        copy,
        {
            '"wrote_key_file":': '"wrote_key":',
            '"ok": True': '"ok": "yes", "added": 1',
            '"ready": True': '"up": True',
            r'(?<=["_])run_slots"': 'slots"',
            '"cause"': '"reason"',
        },
    )
    tour = outputs.Tour.take(copy)
    assert sorted(outputs.compare_json(read_baseline("json.txt"), tour.json)) == [
        "blockhost vault init --json .wrote_key_file was removed",
        "blockhost vault verify --json .ok was boolean and is now string",
        "the ready line .ready was removed",
    ]
    assert outputs.compare_metrics(read_baseline("metrics.txt"), tour.metrics) == [
        "blockhost_run_slots was removed",
        "blockhost_worker_restarts_total{cause=crashed} was removed",
        "blockhost_worker_restarts_total{cause=killed} was removed",
        "blockhost_worker_restarts_total{cause=retired} was removed",
    ]


def test_a_variable_that_is_no_longer_read(copy):
    edit(copy, {'"BLOCKHOST_KEY"': '"BLOCKHOST_VAULT_KEY"'})
    with pytest.raises(AssertionError, match=r"vault set --json` with .*'BLOCKHOST_KEY'"):
        outputs.Tour.take(copy)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({'"blockhost-catalog"': '"blockhost-export"'}, "export.json is not read"),
        ({r"hexdigest\(\)\[:32\]": "hexdigest()[:30]"}, "its digest changed"),
    ],
    ids=["refused", "new digest"],
)
def test_a_changed_export(copy, changes, complaint):
    edit(copy, changes)
    assert complaint in "\n".join(exports.breaks(EXPORT, copy))


def test_an_export_that_is_read_only_in_part(tmp_path):
    shutil.copy(EXPORT, tmp_path)
    replace(tmp_path, "*.json", {'"contributors"': '"authors"'})
    found = exports.breaks(tmp_path / "export.json", ROOT)
    assert "export.json.blocks[1].authors is lost" in found
