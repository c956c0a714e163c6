"""list, show, run and health, with no server and with one."""

import json
import os
import pty
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.host import BLOCKHOST, Host, cli
from tests.support.probes import BLOCKS
from tests.vault.kit import Vault


@pytest.fixture(scope="module")
def connect():
    with Host(BLOCKS) as host:
        yield ("--connect", host.address)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_listing_is_the_same_with_and_without_a_server(connect):
    local = json.loads(cli("list", BLOCKS, "--json").stdout)
    assert local == json.loads(cli("list", *connect, "--json").stdout)
    shown = json.loads(cli("show", "Scoped", "--blocks", BLOCKS, "--json").stdout)
    assert shown in local["blocks"]
    assert shown["credential_fields"][0]["scopes"] == ["read", "write"]
    assert shown["input_schema"]["type"] == "object"


def test_tables_show_text_as_text_and_failures_beside_them(tmp_path):
    source = (BLOCKS / "probe.py").read_text()
    source += 'class Odd(ProbeBase):\n    "[bold]x[/nothing]"\n    async def run(self, _): yield\n'
    (tmp_path / "odd.py").write_text(source)
    (tmp_path / "broken.py").write_text("\n1 / 0\n")
    result = cli("list", tmp_path)
    assert (result.returncode, "[bold]x[/nothing]" in result.stdout) == (0, True)
    assert "broken.py:2" in result.stderr


def test_show_gives_inputs_outputs_and_credentials(connect):
    rows = [line.split() for line in cli("show", "Chooser", *connect).stdout.splitlines()]
    assert ["model", '"a-1"', "|", '"z-1"', '"a-1"'] in rows
    assert ["pid", "integer"] in rows
    assert ["credentials", "required", "acme,", "zeta", "api_key"] in rows


def test_run_keeps_digits_and_sends_logs_to_standard_error(connect):
    result = cli("run", "Talk", '{"value": [9007199254740993, 1.0]}', *connect, "--json")
    output, done = result.stdout.splitlines()
    assert output == '{"type":"output","name":"value","value":[9007199254740993,1.0]}'
    assert json.loads(done)["usage"]["output_count"] == 1
    assert "info: printed" in result.stderr


def test_input_comes_from_a_file_or_standard_input(connect, tmp_path):
    (tmp_path / "in.json").write_text('{"value": "é"}\r\n', encoding="utf-16")
    assert cli("run", "Echo", f"@{tmp_path}/in.json", *connect).stdout == 'value: "é"\n'
    assert cli("run", "Echo", "-", *connect, input='\ufeff{"value": 2}').stdout == "value: 2\n"


def test_a_failed_run_exits_with_1_and_a_hint(connect):
    result = cli("run", "Sensitive", *connect, "--json")
    assert (result.returncode, json.loads(result.stdout)["code"]) == (1, "APPROVAL_REQUIRED")
    assert "hint: add --approve" in result.stderr
    assert cli("run", "Sensitive", *connect, "--approve").returncode == 0


def test_run_needs_no_server_for_a_credential(tmp_path):
    vault = Vault(tmp_path)
    vault.set("key", "a-long-enough-key")
    flags = ("--blocks", BLOCKS, *vault.flags, "--credential", "credentials=key")
    result = cli("run", "Chooser", *flags, env={"BLOCKHOST_TOKEN_FILE": "/nonexistent"})
    assert (result.stdout, result.stderr) == ('value: "acme"\n', "")


@pytest.mark.parametrize(
    ("args", "status", "text"),
    [
        (["show", "TextStat"], 1, 'did you mean "TextStatisticsBlock"'),
        (["run", "X", "--blocks", "/nonexistent"], 2, "/nonexistent"),
        (["run", "X", "--credential", "oops"], 2, "credentials=my-key"),
        (["run", "X", "--context", "user=1"], 2, "user_id"),
        (["run", "X", "@/nonexistent"], 2, "cannot read"),
        (["run", "X", "--batch", "/nonexistent"], 2, "cannot read"),
        (["list", ".", "--connect", "127.0.0.1:1"], 2, "choose one"),
        (["list", "--connect", "http://x"], 2, "not an address"),
        (["health", "--connect", "unix:/nonexistent"], 1, "no answer"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(args, status, text):
    result = cli(*args)
    assert (result.returncode, text in result.stderr) == (status, True), result.stderr
    assert "Traceback" not in result.stderr


def test_health_asks_the_hosts_own_address(connect):
    result = cli("health", "--json", env={"BLOCKHOST_LISTEN": connect[1]})
    assert (result.returncode, json.loads(result.stdout)) == (0, {"serving": True})


def test_a_batch_keeps_order_and_one_bad_line_costs_only_itself(connect, tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_bytes(
        b'\xef\xbb\xbf{"value":1,"seconds":0.3}\r\n\r\n{"value":"\xff"}\r\n{"value":3}'
    )
    result = cli("run", "Count", "--batch", path, *connect)
    first, bad, last = json_lines(result.stdout)
    assert first["outputs"] == [{"name": "value", "value": [1, 0]}]
    assert (bad["index"], bad["line"], bad["error"]["code"]) == (1, 3, "INVALID_INPUT")
    assert (last["index"], last["error"]) == (2, None)
    assert (result.returncode, "1 of 3 runs failed" in result.stderr) == (1, True)


def test_pasted_json_is_read_or_explained(connect):
    fenced = cli("run", "Echo", "-", *connect, input='```json\n{"value": 1} // one\n```\n')
    assert fenced.stdout == "value: 1\n"
    array = cli("run", "Echo", "--batch", "-", *connect, input='[{"value": 1},\n {"value": 2}]')
    assert [(x["line"], x["outputs"][0]["value"]) for x in json_lines(array.stdout)] == [
        (1, 1),
        (2, 2),
    ]
    assert "double quotes" in cli("run", "Echo", "{'value': 1}", *connect).stderr


def test_json_output_says_how_long_to_wait():
    blocks = Path(__file__).parents[2] / "clients/conformance/blocks/subjects.py"
    result = cli("run", "FailBlock", '{"how": "busy"}', "--json", "--blocks", blocks)
    error = json_lines(result.stdout)[-1]
    assert (error["code"], error["retryable"], error["retry_after"]) == ("BLOCK_FAILED", True, 7.25)


@pytest.mark.slow
def test_a_long_batch_goes_as_several_calls(connect):
    text = "".join(f'{{"value": {n}}}\n' for n in range(10_500))
    lines = json_lines(cli("run", "Echo", "--batch", "-", *connect, input=text).stdout)
    assert [(x["index"], x["outputs"][0]["value"]) for x in lines] == [
        (n, n) for n in range(10_500)
    ]


def test_a_batch_shows_progress_on_a_terminal(connect, tmp_path):
    (tmp_path / "in.jsonl").write_text("{}\n" * 7)
    ours, theirs = pty.openpty()
    command = [*BLOCKHOST, "run", "Echo", "--batch", tmp_path / "in.jsonl", *connect]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, check=True, timeout=60)
    assert len(json_lines(done.stdout)) == 7
    assert b"7/7" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)


def test_a_failed_batch_names_its_first_cause_and_an_empty_one_warns(connect, tmp_path):
    inputs = tmp_path / "inputs.jsonl"
    inputs.write_text('{"value": 1}\n\n{"value": 2},\n[\n')
    failed = cli("run", "Echo", "--batch", inputs, *connect)
    assert "2 of 3 runs failed, the first on line 3: INVALID_INPUT" in failed.stderr
    inputs.write_text("\n")
    empty = cli("run", "Echo", "--batch", inputs, *connect)
    assert (empty.returncode, empty.stdout, "no inputs" in empty.stderr) == (0, "", True)


def test_a_batch_writes_utf8_in_any_locale(connect, tmp_path):
    inputs = tmp_path / "inputs.jsonl"
    inputs.write_text('{"value": "één"}\n', encoding="utf-8")
    result = cli("run", "Echo", "--batch", inputs, *connect, env={"PYTHONIOENCODING": "ascii"})
    assert json.loads(result.stdout)["outputs"][0]["value"] == "één"


def test_a_full_disk_gets_one_line(connect):
    command = [*BLOCKHOST, "run", "Echo", '{"value": 1}', *connect]
    env = os.environ | {"PYTHONUNBUFFERED": ""}
    with open("/dev/full", "w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=env)
    assert result.returncode == 1
    assert result.stderr == "blockhost: error: cannot write the output: No space left on device\n"


@pytest.mark.slow
def test_a_hinted_command_finds_the_same_blocks(connect):
    for args, shown in [
        (("run", "Echo", '{"odd": 1}', *connect), "value"),
        (("run", "Absent", *connect), "Echo"),
        (("show", "Absent", "--blocks", BLOCKS), "Echo"),
    ]:
        hinted = cli(*args).stderr.split("hint: `blockhost ")[1].split("`")[0]
        assert shown in cli(*shlex.split(hinted)).stdout


def test_run_refuses_a_bare_file_name_and_a_flag_that_would_do_nothing(connect):
    assert f"write @{__file__}" in cli("run", "Echo", __file__, *connect).stderr
    ignored = cli("run", "Echo", "--vault", "secrets.vault", *connect)
    assert (ignored.returncode, "--vault does nothing" in ignored.stderr) == (2, True)
