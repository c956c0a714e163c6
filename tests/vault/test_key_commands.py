"""`vault init`, `rotate` and `slot`, and the ways of giving a key."""

import os
import pty
import re
import select
import stat
import subprocess

import pytest

from blockhost.secrets.vault.contents import unseal
from blockhost.secrets.vault.keys import Key
from tests.support.host import BLOCKHOST
from tests.vault.kit import cli


def opens(vault, key):
    return cli("verify", "--vault", vault.path, "--key-file", key).status == 0


def test_init_makes_private_files_and_nothing_else(vault, tmp_path):
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}

    assert modes == {"secrets.vault": 0o600, "vault.key": 0o600}


def test_init_uses_an_existing_key_and_makes_missing_folders(vault, tmp_path):
    key, second = vault.key.read_bytes(), tmp_path / "new/folder/second.vault"

    result = cli("init", "--vault", second, "--key-file", vault.key, "--json").json()

    assert result["wrote_key_file"] is False
    assert vault.key.read_bytes() == key
    assert cli("verify", "--vault", second, "--key-file", vault.key).status == 0


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("list", "no vault was given"),
        ("list --vault secrets.vault", "no key was given"),
        ("list --vault missing --key-file vault.key", "vault missing does not exist"),
        ("list --vault . --key-file vault.key", "Is a directory"),
        ("list --vault pipe --key-file vault.key", "not a regular file"),
        ("list --vault secrets.vault --key-file missing", "cannot read key file missing"),
        ("list --vault vault.key --key-file secrets.vault", "does not hold a vault key"),
        ("init --vault new", "there is no key"),
        ("init --vault new --key-file ./new", "one path"),
    ],
)
def test_a_mistake_in_the_settings_creates_nothing(vault, tmp_path, monkeypatch, args, words):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")

    outcome = cli(*args.split())

    assert outcome.status == 2
    assert words in outcome.text
    assert sorted(os.listdir()) == ["pipe", "secrets.vault", "vault.key"]


def test_variables_give_the_key_and_flags_win_over_them(vault):
    text, wrong = vault.key.read_text(), "0" * 64
    path = {"BLOCKHOST_VAULT": str(vault.path)}

    assert cli("verify", env=path | {"BLOCKHOST_KEY": f"\ufeff{text}"}).status == 0
    assert cli("verify", env=path | {"BLOCKHOST_KEY": wrong}).status == 1
    file = {"BLOCKHOST_KEY_FILE": str(vault.key), "BLOCKHOST_KEY": wrong}
    assert cli("verify", env=path | file).status == 0
    assert cli("verify", *vault.flags, env={"BLOCKHOST_PASSPHRASE_FILE": "missing"}).status == 0
    vault.key.write_text(wrong)
    assert cli("verify", *vault.flags, env={"BLOCKHOST_KEY": text}).status == 1


def test_a_key_can_come_through_a_pipe(vault):
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(vault.key.read_bytes())

    with open(reading):
        assert cli("rotate", "--vault", vault.path, "--key-file", f"/dev/fd/{reading}").status == 0


def test_a_passphrase_is_the_same_from_a_file_and_a_variable(tmp_path):
    path, file = tmp_path / "v", tmp_path / "passphrase"
    file.write_bytes("pass wörd\r\n".encode("utf-16"))
    assert cli("init", "--vault", path, "--passphrase-file", file).status == 0

    assert b" passphrase m=65536 t=3 p=4 " in path.read_bytes()
    assert cli("list", "--vault", path, env={"BLOCKHOST_PASSPHRASE": "pass wörd"}).status == 0
    assert cli("list", "--vault", path, env={"BLOCKHOST_PASSPHRASE": "pass wörd\n\n"}).status == 0
    spaced = cli("list", "--vault", path, env={"BLOCKHOST_PASSPHRASE": "pass wörd "})
    assert (spaced.status, "white space" in spaced.text) == (1, True)


def test_a_bare_rotation_replaces_only_the_data_key(vault):
    vault.set("a", "one")
    key, before = vault.key.read_bytes(), vault.file().read()

    assert vault.cli("rotate").status == 0

    after = vault.file().read()
    assert after.data_key != before.data_key
    assert after.entries == before.entries
    assert vault.key.read_bytes() == key


def test_rotating_to_a_new_key_revokes_only_the_old_one(vault, tmp_path):
    spare, new = tmp_path / "spare.key", tmp_path / "new.key"
    vault.cli("slot", "add", "--new-key-file", spare)

    vault.cli("rotate", "--new-key-file", new)

    assert [opens(vault, key) for key in (vault.key, spare, new)] == [False, True, True]


def test_a_rollout_keeps_the_old_key_until_its_slot_goes(vault, tmp_path):
    old, new = vault.key, tmp_path / "new.key"
    advice = vault.cli("rotate", "--new-key-file", new, "--keep-old-key").text
    assert (opens(vault, old), opens(vault, new)) == (True, True)
    known_to_old_key = vault.file().read().data_key

    vault.key = new
    vault.cli(*re.search("`blockhost vault (.*)`", advice)[1].split())

    assert (opens(vault, old), opens(vault, new)) == (False, True)
    assert vault.file().read().data_key != known_to_old_key


def test_rotating_to_a_key_that_has_a_slot_gives_it_no_second_one(vault, tmp_path):
    new = tmp_path / "new.key"
    vault.cli("slot", "add", "--new-key-file", new, "--name", "next")

    result = vault.cli("rotate", "--new-key-file", new, "--json").json()

    assert result == {"slots": [{"name": "next", "kind": "key-file"}]}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("slot remove key-file-1", "the key that you gave"),
        ("slot remove other", "the slots are key-file-1"),
        ("slot add", "no new key"),
        ("slot add --new-key-file vault.key", "already opens"),
        ("slot add --new-key-file new --name key-file-1", "already a key slot"),
        ("slot add --new-key-file new --name=-x", "Invalid value"),
        ("slot add --new-key-file new --new-passphrase", "more than one"),
        ("rotate --keep-old-key", "no new key"),
        ("rotate --new-key-file vault.key", "is the old key"),
        ("rotate --new-key-file secrets.vault", "one path"),
        ("rotate --new-passphrase", "no terminal"),
    ],
)
def test_a_refused_change_of_keys_changes_nothing(vault, tmp_path, monkeypatch, args, words):
    monkeypatch.chdir(tmp_path)
    before = vault.path.read_bytes(), vault.key.read_bytes()

    outcome = vault.cli(*args.split())

    assert outcome.status != 0
    assert words in outcome.text
    assert (vault.path.read_bytes(), vault.key.read_bytes()) == before


def test_a_writer_stops_at_the_number_of_slots_that_a_reader_accepts(vault, tmp_path):
    statuses = [
        vault.cli("slot", "add", "--new-key-file", tmp_path / str(n)).status for n in range(16)
    ]

    assert statuses == [0] * 15 + [1]
    assert len(vault.cli("slot", "list", "--json").json()["slots"]) == 16


def on_terminal(args, dialogue):
    """Answers each prompt in turn, and returns all that the terminal showed."""
    keyboard, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    with subprocess.Popen([*BLOCKHOST, "vault", *args], start_new_session=True, **streams) as child:
        try:
            screen = b""
            for prompt, answer in dialogue:
                start = len(screen)
                while prompt.encode() not in screen[start:]:
                    assert select.select([keyboard], [], [], 60)[0], screen
                    screen += os.read(keyboard, 4096)
                os.write(keyboard, f"{answer}\n".encode())
            assert child.wait(60) == 0, screen
        finally:
            child.kill()
            os.close(keyboard)
            os.close(terminal)
    return screen.decode()


def test_a_terminal_asks_for_the_passphrase_and_the_secret_without_showing_them(tmp_path):
    flags = ["--vault", str(tmp_path / "v")]
    typo = [("New passphrase", "canary 0"), ("Repeat", "canary 1")]
    screen = on_terminal(
        ["init", *flags], [*typo, ("New", "canary 1"), ("Repeat", "canary 1"), ("Created", "")]
    )
    screen += on_terminal(
        ["set", "a", "--provider", "acme", "--type", "api_key", *flags],
        [("Passphrase", "canary 1"), ("API key", "canary 2"), ("Stored", "")],
    )

    assert "canary" not in screen
    key = Key.from_passphrase("canary 1", "")
    entries = unseal((tmp_path / "v").read_bytes(), [key], "v")[0].entries
    assert entries["a"].fields == {"api_key": "canary 2"}


@pytest.mark.parametrize(
    ("kind", "dialogue", "fields"),
    [
        (
            "user_password",
            [("User name", "me"), ("Password", "canary")],
            {"username": "me", "password": "canary"},
        ),
        (
            "host_scoped",
            [("Host", "a.example"), ("name", "X-Key"), ("Value", "canary"), ("name", "")],
            {"host": "a.example", "headers": {"X-Key": "canary"}},
        ),
        (
            "oauth2",
            [
                ("Access token", "canary-a"),
                ("Scopes", "read write"),
                ("Token URL", "https://a.example/token"),
                ("Refresh token", "canary-r"),
                ("Client id", "me"),
                ("Client secret", "canary-s"),
            ],
            {
                "access_token": "canary-a",
                "access_token_expires_at": 0,
                "scopes": ["read", "write"],
                "token_url": "https://a.example/token",
                "refresh_token": "canary-r",
                "client_id": "me",
                "client_secret": "canary-s",
            },
        ),
    ],
)
def test_a_terminal_asks_for_each_field(vault, kind, dialogue, fields):
    args = ["set", "a", "--provider", "acme", "--type", kind, *vault.flags]

    assert "canary" not in on_terminal(args, [*dialogue, ("Stored", "")])
    assert vault.entries()["a"].fields == fields
