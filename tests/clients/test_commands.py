"""The commands that call a running host about keyed runs and credentials."""

import json
import signal
import subprocess

import pytest
from click.testing import CliRunner

from blockhost._errors import UserError
from blockhost.cli.main import cli
from blockhost.cli.run import batch
from blockhost.client import Client
from tests.clients.drivers import PATIENCE
from tests.support.host import BLOCKHOST

SECRET = "abcdefgh-12345678"
PUT = ("credentials", "put", "mine", "--provider=example", "--type=api_key")


@pytest.fixture
def address(stage):
    return stage.host("callers").address


@pytest.fixture
def command(stage, address):
    """Runs a command in this process, and returns what it printed."""

    def command(*args, input=None):
        env = {"BLOCKHOST_CONNECT": f"dns:///{address}", "BLOCKHOST_TOKEN": stage.token}
        result = CliRunner().invoke(cli, list(map(str, args)), input, env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return command


def steps(folder, **more):
    return json.dumps({"folder": str(folder), **more})


def starts(folder):
    return len((folder / "journal").read_text().splitlines())


def test_a_repeated_command_attaches(command, tmp_path):
    run = ("run", "StepBlock", steps(tmp_path, steps=2), "--key=größe/1", "--json")
    first, second = ([*map(json.loads, command(*run).splitlines())] for _ in range(2))
    assert first[:2] == second[:2]
    assert (first[2]["attached"], second[2]["attached"], starts(tmp_path)) == (False, True, 1)
    assert command("runs", "attach", "größe/1", "--skip-outputs=1") == 'value: "1"\n'
    shown = json.loads(command("runs", "show", "größe/1", "--json"))
    assert (shown["run_id"], shown["state"], shown["error"]) == (first[2]["run_id"], "DONE", None)
    with pytest.raises(UserError) as refusal:
        command("run", "EchoBlock", "--key=größe/1")
    assert "runs attach" in refusal.value.hint


def test_an_interrupted_command_leaves_its_run_to_be_cancelled(command, stage, address, tmp_path):
    run = [*BLOCKHOST, "run", "StepBlock", steps(tmp_path, gate_before=1), "--key=long"]
    flags = [f"--connect={address}", f"--token-file={stage.names['shared']}/manager.token"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell starts a background job with SIGINT ignored, and its children would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*run, *flags], **pipes) as process:
        signal.signal(signal.SIGINT, previous)
        assert process.stdout.readline() == 'value: "0"\n'
        process.send_signal(signal.SIGINT)
        assert "`blockhost runs cancel long --connect" in process.communicate(timeout=PATIENCE)[1]
    assert "running" in command("runs", "show", "long")
    command("runs", "cancel", "long")
    with pytest.raises(UserError, match="CANCELLED"):
        command("runs", "attach", "long")
    assert "CANCELLED" in command("runs", "show", "long")


def test_each_call_of_a_long_batch_has_keys_of_its_own(command, tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "_CALL_LINES", 2)
    (tmp_path / "inputs").write_text(f"{steps(tmp_path, steps=1)}\n" * 5)
    for _ in range(2):
        printed = command("run", "StepBlock", "--batch", tmp_path / "inputs", "--key=many")
        assert (len(printed.splitlines()), starts(tmp_path)) == (5, 5)
    assert "done" in command("runs", "show", "many+4/0")


def test_attach_saves_the_files_of_a_run(command, tmp_path):
    (tmp_path / "a.txt").write_text("größe")
    command("run", "CopyBlock", json.dumps({"file": f"{tmp_path}/a.txt"}), "--key=f", "--no-save")
    command("runs", "attach", "f", "--output-dir", tmp_path / "out")
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["größe"]


@pytest.mark.parametrize("source", ["standard input", "utf-8", "utf-8-sig", "utf-16"])
def test_a_credential_is_stored_listed_and_deleted(command, stage, address, tmp_path, source):
    if source == "standard input":
        printed = command(*PUT, "--owner=u1", "--json", input=f"{SECRET}\n")
    else:
        (tmp_path / "secret").write_text(f"{SECRET}\n", encoding=source, newline="\r\n")
        printed = command(*PUT, "--owner=u1", "--json", "--from-file", tmp_path / "secret")
    listed = json.loads(command("credentials", "list", "--user-id=u1", "--json"))
    assert listed == {"credentials": [json.loads(printed)]}
    assert command("credentials", "list", "--user-id=u2") == ""
    assert SECRET not in printed + command("credentials", "list")
    with Client(address, token=stage.token) as client:
        options = {"credentials": {"credentials": "mine"}, "context": {"user_id": "u1"}}
        assert client.run("KeyBlock", **options).outputs[0].value == SECRET[::-1]
    assert command("credentials", "delete", "mine") == 'Removed "mine".\n'
    assert command("credentials", "list") == ""


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (("runs", "show", "unknown"), "belongs to the caller"),
        (("runs", "show", "k", "--connect="), "needs a running host"),
        (("runs", "show", "k", "--connect=dns:///no-port"), "is not an address"),
        (("run", "EchoBlock", "--key="), "--key is empty"),
        (("run", "EchoBlock", "--key=k", "--blocks=."), "--key needs --connect"),
        (("credentials", "delete", "unknown"), "credentials list"),
        ((*PUT, SECRET), "takes one argument"),
        ((*PUT, "--owner="), "--owner is empty"),
        ((*PUT, "--from-file=missing.txt"), "cannot read the file missing.txt"),
        (PUT, "standard input is empty"),
    ],
)
def test_a_mistake_is_explained(command, args, complaint):
    with pytest.raises(UserError) as mistake:
        command(*args)
    assert complaint in (text := f"{mistake.value.message} {mistake.value.hint}")
    assert SECRET not in text
