"""Writers that race, die, or run out of room."""

import fcntl
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from blockhost.secrets.vault import disk
from tests.support.host import BLOCKHOST
from tests.vault.kit import Vault, cli

WRITER = """
import sys
from blockhost.cli.vault.options import open_vault_file
from blockhost.model.credentials import Entry

name, path, key = sys.argv[1:]
vault = open_vault_file(path, key, None)
print(flush=True)
sys.stdin.read()
for number in range(10):
    entry = Entry(f"{name}-{number}", "acme", "api_key", {"api_key": name})
    vault.update(lambda contents: contents.with_entry(entry).rotated())
"""


def test_eight_writers_at_once_lose_nothing(vault, tmp_path):
    link = tmp_path / "link"
    link.symlink_to(vault.path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, str(n), path, vault.key], **pipes)
        for n, path in enumerate([vault.path, link] * 4)
    ]
    for writer in writers:
        with writer.stdout:
            writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()

    assert [writer.wait(120) for writer in writers] == [0] * 8
    assert set(vault.entries()) == {f"{n}-{number}" for n in range(8) for number in range(10)}


def test_a_rotation_killed_at_any_line_leaves_a_key_that_opens_the_vault(tmp_path, monkeypatch):
    Vault(tmp_path / "start").set("a", "one")
    flags = ["--vault", "secrets.vault", "--key-file"]
    rotate = ["rotate", *flags, "vault.key", "--new-key-file", "new.key"]
    script = Path(__file__).with_name("kill_everywhere.py")
    subprocess.run([sys.executable, script, "start", "out", *rotate], cwd=tmp_path, check=True)

    states = set()
    for folder in (tmp_path / "out").iterdir():
        monkeypatch.chdir(folder)
        unfinished = cli("verify", *flags, "vault.key").status == 0
        states.add((unfinished, Path("new.key").exists()))
        if unfinished:
            assert cli(*rotate).status == 0
        assert cli("verify", *flags, "new.key", "--json").json()["credentials"] == 1
        assert not list(Path().glob(".secrets.vault*.tmp"))
    assert states == {(True, False), (True, True), (False, True)}


def test_running_out_of_room_leaves_the_old_vault(vault, tmp_path):
    before = vault.path.read_bytes()
    command = [*BLOCKHOST, "vault", "set", "a", "--provider", "p", "--type", "api_key"]

    result = subprocess.run(
        ["sh", "-c", 'ulimit -f 8; exec "$@"', "sh", *command, *vault.flags],
        input="x" * 100_000,
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )

    assert result.returncode == 1
    assert result.stderr.startswith("blockhost: error: cannot write vault")
    assert vault.path.read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["secrets.vault", "vault.key"]


def test_a_write_keeps_the_symlink_the_mode_and_the_owner(vault, tmp_path):
    real = vault.path.rename(tmp_path / "real")
    vault.path.symlink_to("real")
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(real, *owner)
    real.chmod(0o640)

    vault.set("a", "one")

    status = real.stat()
    assert vault.path.is_symlink()
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o640, *owner)
    assert list(vault.entries()) == ["a"]


@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_read_only_vault_can_be_read_and_not_written(vault, what):
    (vault.path if what == "file" else vault.path.parent).chmod(0o500)

    assert "is read-only" in vault.try_set("a", "one").text
    assert vault.cli("list", "--json").json() == {"credentials": []}


def test_a_held_lock_stops_no_reader_and_no_writer_waits_for_ever(vault, monkeypatch):
    monkeypatch.setattr(disk, "LOCK_SECONDS", 0.1)
    with vault.path.open() as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)

        assert vault.cli("list").status == 0
        assert "locked by another process" in vault.try_set("a", "one").text


def test_the_lock_outlasts_a_replacement(vault):
    with disk.LockedFile(vault.path) as file:
        file.replace(file.read())

        with vault.path.open() as rival, pytest.raises(BlockingIOError):
            fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_vault_past_the_size_limit_is_neither_read_nor_written(vault, monkeypatch):
    monkeypatch.setattr(disk, "MAX_VAULT_BYTES", 1000)
    assert "would be larger" in vault.try_set("a", "x" * 1000).text

    os.truncate(vault.path, 1001)
    assert "is larger" in vault.cli("list").text
