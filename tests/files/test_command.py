"""Files on the command line, and the examples of docs/files.md."""

import contextlib
import io
import json
import os
import pty
import subprocess

import pytest

from blockhost.cli.run.files import RunFiles
from tests.support.files import UNKNOWN, on_disk, read, refused
from tests.support.host import BLOCKHOST, Host, cli
from tests.support.pages import DOCUMENTED_ADDRESS, fenced, run_script

pytestmark = pytest.mark.slow


def run(host, folder, block, *args):
    args = [json.dumps(arg) if isinstance(arg, dict) else arg for arg in args]
    return cli("run", block, *args, "--connect", host.address, cwd=folder)


def test_the_examples_of_the_page(tmp_path):
    block, calling, testing = fenced("docs/files.md", "python")
    (tmp_path / "upper.py").write_text(block)
    lines = fenced("docs/files.md", "console")[0].splitlines(keepends=True)
    script = "".join(line[2:] for line in lines if line.startswith("$ "))
    shown = "".join(line for line in lines if not line.startswith("$ "))
    assert run_script(script, tmp_path).stdout == shown
    (tmp_path / "testing.py").write_text(testing)
    with Host(tmp_path / "upper.py", "--workers=1") as host:
        (tmp_path / "calling.py").write_text(calling.replace(DOCUMENTED_ADDRESS, host.address))
        done = run_script("python calling.py; python testing.py; blockhost test upper.py", tmp_path)
    assert "1 passed" in done.stdout
    assert (tmp_path / "shouted.txt").read_text() == "HELLO\n"


def test_nested_files_are_sent_and_saved_and_replace_nothing(host, tmp_path):
    (tmp_path / "a.txt").write_text("a")
    pages = [{"title": "a.txt", "scan": "a.txt", "extra": "@a.txt"}]
    pages.append({"scan": "data:text/plain;name=..%2F..%2F.profile,b", "extra": "a.txt"})
    done = run(host, tmp_path, "Nest", {"pages": pages}, "--json")
    output = json.loads(done.stdout.splitlines()[0])
    first, second = output["value"]
    assert output["files"] == {first["scan"]: "a-2.txt", second["scan"]: "_profile.txt"}
    assert (first["title"], first["extra"], second["extra"]) == ("a.txt", first["scan"], "a.txt")
    assert [(tmp_path / name).read_text() for name in on_disk(tmp_path)] == ["b", "a", "a"]


def test_a_missing_file_stops_a_run_but_only_its_item_of_a_batch(host, tmp_path):
    done = run(host, tmp_path, "Inspect", {"file": "gone.txt"})
    assert done.returncode == 2 and "cannot read gone.txt" in done.stderr
    (tmp_path / "a.txt").write_text("a")
    (tmp_path / "in").write_text('{"file": "gone.txt"}\n{"file": "a.txt", "do": "pass"}\n')
    done = run(host, tmp_path, "Inspect", "--batch=in", "--output-dir=out/put")
    first, second = map(json.loads, done.stdout.splitlines())
    assert first["error"]["code"] == "INVALID_INPUT" and "line 1: cannot read" in done.stderr
    assert list(second["outputs"][1]["files"].values()) == ["out/put/a.txt"]


def test_a_keyed_command_attaches_although_its_file_is_sent_again(host, tmp_path):
    (tmp_path / "a.txt").write_text("a")
    first, again = (run(host, tmp_path, "Inspect", {"file": "a.txt"}, "--key=k") for _ in "12")
    # The output has the path of the run's own copy.
    assert (again.returncode, again.stdout) == (0, first.stdout) and "path" in first.stdout


def test_a_key_compares_files_by_their_contents_or_else_their_references(host):
    def put(data=b"a", name="a.txt"):
        return host.client.put_file(io.BytesIO(data), name=name).ref

    def send(ref):
        return host.client.run("Inspect", {"file": ref}, idempotency_key="files/0").run_id

    run_id = send(original := put())
    assert send(put()) == run_id
    [item] = host.client.batch("Inspect", [{"file": put()}], idempotency_key="files")
    assert item.run_id == run_id
    for other in (put(b"b"), put(name="b.txt"), UNKNOWN):
        refused("ALREADY_EXISTS", send, other)
    host.client.delete_file(original)
    assert send(original) == send(put()) == run_id


def test_numbers_stay_exact_beside_a_file(host, tmp_path):
    (path := tmp_path / "a").touch()
    files = RunFiles(host.client, "Inspect", None, show_bars=False)
    sent = files.send(f'{{"file": "{path}", "n": [1.10, 1e400, 9007199254740993]}}')
    assert sent.endswith('"n":[1.10,1e400,9007199254740993]}')
    assert json.loads(sent)["file"] in on_disk(host.scratch)
    files.delete_sent()
    assert json.loads(sent)["file"] not in on_disk(host.scratch)


def test_show_calls_a_file_a_file(host):
    assert "file | null" in cli("show", "Nest", "--connect", host.address).stdout


def test_outputs_can_stay_on_the_host(host, tmp_path):
    done = run(host, tmp_path, "Make", {"do": "bytes"}, "--no-save")
    assert read(host.client, json.loads(done.stdout.removeprefix("file: "))) == b"xxx"
    assert on_disk(tmp_path) == []


def test_a_terminal_shows_progress(host, tmp_path):
    (tmp_path / "[b]a.bin").write_bytes(bytes(3_000_000))
    ours, theirs = pty.openpty()
    command = [*BLOCKHOST, "run", "Inspect", '{"file": "[b]a.bin", "do": "pass"}']
    options = {"cwd": tmp_path, "env": {**os.environ, "TERM": "xterm"}, "stderr": theirs}
    with subprocess.Popen([*command, "--connect", host.address], **options) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
    assert process.returncode == 0
    assert all(
        words in shown for words in (b"Sending [b]a.bin", b"Saving [b]a-2.bin", b"3.0/3.0 MB")
    )
