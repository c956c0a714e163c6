"""What a store in a file keeps, what it never holds, and the files that a host refuses."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from blockhost.storage.runs.database import StoreUnusable
from blockhost.storage.runs.schema import VERSION
from blockhost.storage.runs.sqlite import SqliteDatabase
from tests.keyed.kit import BLOCKS, Work, read, refusal, serve
from tests.support.host import cli

SAMPLE = Path(__file__).parent / "samples/format-1.db"
"""Written by `write_sample.py`. It stays for good, and is never written again."""


def test_runs_and_state_outlast_a_kill_and_hold_no_input_or_secret(tmp_path):
    store = tmp_path / "store"
    store.mkdir()
    url = f"sqlite:{store}/runs ?#%.db"
    config = tmp_path / "callers.toml"
    config.write_text("".join(f'[callers.{n}]\ntoken_file = "{n}"\n' for n in ("ann", "bob")))
    ann, bob = ([("authorization", f"Bearer {name * 12}")] for name in ("ann", "bob"))
    for name in ("ann", "bob"):
        (tmp_path / name).write_text(name * 12)

    def with_secrets(word):
        logins = [{"name": "private-name", "password": f"private-password-{word}"}]
        steps = {"tell": "secret"}, {"set": "kept", "to": 1}
        work = Work(tmp_path, *steps, key="k", pin=f"private-pin-{word}", logins=logins)
        fields = {"provider": "acme", "type": "api_key", "api_key": f"private-key-{word}"}
        return work, {"inline_credentials": {"credentials": json.dumps(fields)}, "metadata": ann}

    cut_off, invalid = Work(tmp_path, "a", {"wait": "go"}), Work(tmp_path, **{"private-field": 1})
    with serve(url, "--config", config) as host:
        work, fields = with_secrets("old")
        first = work.run(host, **fields)
        assert (first.code, first.values) == ("DONE", ["[REDACTED]"])
        assert "private-field" in invalid.run(host, metadata=ann).error.message
        cut_off.begin(host, 1, metadata=ann)
        host.process.kill()
    for file in store.iterdir():
        assert b"private-" not in file.read_bytes()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600

    with serve(url, "--config", config) as host:
        rotated, fields = with_secrets("new")
        assert rotated.run(host, **fields).frames[1:] == first.frames[1:]
        assert cut_off.status(host, ann).error.block_started
        lost = cut_off.run(host, metadata=ann)
        assert (lost.values, lost.code, cut_off.times("began")) == (["a"], "HOST_LOST", 1)
        for act in (work.status, work.cancel, lambda *given: read(work.attach(*given))):
            assert refusal(lambda act=act: act(host, bob))[0] == "NOT_FOUND"
        assert Work(tmp_path, {"get": "kept"}, key="k").run(host, metadata=bob).values == [None]
        assert Work(tmp_path, {"get": "kept"}).run(host, metadata=ann).values == [1]


def test_todays_format_has_a_sample():
    assert SAMPLE.with_name(f"format-{VERSION}.db").exists(), "write one with write_sample.py"


def test_the_sample_of_format_1_opens_whole(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "runs.db")
    with serve("sqlite:runs.db", cwd=tmp_path) as host:
        done = Work(Path("."), 2**70, "é", {"set": "cursor", "to": [1.5]}, key="done", pin="new")
        result = done.run(host, context={"user_id": "ann"})
        assert (result.values, result.code) == ([2**70, "é"], "DONE")
        assert result.frames[0].started.attached
        failed, running = (read(Work(tmp_path, key=k).attach(host)) for k in ("failed", "running"))
        assert (failed.values, failed.error.message) == ([], "no luck")
        assert (running.values, running.code) == (["a"], "HOST_LOST")
        asking = Work(tmp_path, {"get": "cursor"})
        assert asking.run(host, context={"user_id": "ann"}).values == [[1.5]]


def run_sql(sql):
    def change(path):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(sql)

    return change


def overwrite(start, data):
    def change(path):
        with open(path, "r+b") as file:
            file.seek(start)
            file.write(data)

    return change


NEWER = run_sql("UPDATE blockhost_format SET version = 2")


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (NEWER, "format version 2"),
        (run_sql("DELETE FROM blockhost_format"), "version cannot be read"),
        (run_sql("DROP TABLE blockhost_format"), "no format version"),
        (run_sql("DROP TABLE blockhost_outputs"), "blockhost_outputs.run is missing"),
        (overwrite(0, b"some other file"), "not a database"),
        (overwrite(4 * 4096, b"\xff" * 4096), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (lambda path: path.write_bytes(b"\n"), "not a database"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_untouched(tmp_path, change, problem):
    path = Path(shutil.copy(SAMPLE, tmp_path / "runs.db"))
    change(path)
    before = path.read_bytes()
    with pytest.raises(StoreUnusable, match=problem):
        SqliteDatabase(path).connect()
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before


def test_the_host_does_not_start_on_such_a_file(tmp_path):
    NEWER(shutil.copy(SAMPLE, tmp_path / "runs.db"))
    done = cli("serve", BLOCKS, "--workers", 1, "--state", "sqlite:runs.db", cwd=tmp_path)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "runs.db: it has format version 2" in done.stderr and "upgrade" in done.stderr


@pytest.mark.parametrize(("name", "problem"), [(".", "a folder"), ("no/runs.db", "No such file")])
def test_a_path_that_cannot_be_a_store(tmp_path, name, problem):
    with pytest.raises(StoreUnusable, match=problem):
        SqliteDatabase(tmp_path / name).connect()
