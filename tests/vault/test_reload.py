"""A live vault follows its file."""

import asyncio
import logging
import shutil
import subprocess
import sys
import threading
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from blockhost._errors import ConfigError
from blockhost.cli.vault.options import open_live_vault
from blockhost.secrets.vault import file, mirror
from blockhost.secrets.vault import live as live_module
from tests.support.host import until
from tests.vault.kit import api_key, cli, swap_data_link


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(live_module, "POLL_SECONDS", 0.01)


@asynccontextmanager
async def watching(live):
    task = asyncio.create_task(live.watch())
    try:
        yield live
    finally:
        task.cancel()
        await live.close()


async def some_polls():
    await asyncio.sleep(0.15)


def test_a_host_with_no_vault_has_none_and_a_damaged_one_is_refused(vault):
    assert open_live_vault(None, None, None) is None

    vault.path.write_bytes(vault.path.read_bytes()[:-1])
    with pytest.raises(ConfigError, match="damaged"):
        vault.live()


async def test_a_kubernetes_swap_with_the_same_size_time_and_a_new_key(vault, tmp_path):
    mount = tmp_path / "mount"
    vault.set("a", "one")
    first = {"v": vault.path.read_bytes(), "k": vault.key.read_bytes()}
    vault.set("a", "two")
    vault.cli("rotate", "--new-key-file", tmp_path / "new.key")
    second = {"v": vault.path.read_bytes(), "k": (tmp_path / "new.key").read_bytes()}
    assert len(first["v"]) == len(second["v"])
    swap_data_link(mount, first)

    async with watching(open_live_vault(mount / "v", mount / "k", None)) as live:
        swap_data_link(mount, second)
        await until(lambda: live.entries["a"].fields["api_key"] == "two")


@pytest.mark.parametrize("fault", ["damaged", "does not exist"])
async def test_a_bad_update_keeps_the_last_good_copy_and_is_logged_once(vault, caplog, fault):
    vault.set("a", "one")
    good = vault.path.read_bytes()
    async with watching(vault.live()) as live:
        vault.path.unlink() if fault == "does not exist" else vault.swap_in(good[:200])
        await until(lambda: live.reloads["failed"])
        await some_polls()

        assert list(live.entries) == ["a"]
        [record] = [record for record in caplog.records if record.levelno == logging.ERROR]
        assert fault in record.getMessage().replace(str(vault.path), "")

        vault.swap_in(good)
        vault.set("b", "two")
        await until(lambda: "b" in live.entries)
    assert live.reloads == {"failed": 1, "ok": 1}


async def test_a_new_key_may_arrive_after_its_vault(vault, tmp_path):
    old, new = vault.key, tmp_path / "new.key"
    async with watching(vault.live()) as live:
        vault.cli("rotate", "--new-key-file", new)
        vault.key = new
        vault.set("a", "one")
        await until(lambda: live.reloads["failed"])

        new.replace(old)
        await until(lambda: "a" in live.entries)


@pytest.mark.parametrize("key_file_holds", ["0" * 64, "half writ"])
async def test_the_old_key_serves_until_the_new_one_fits(vault, tmp_path, key_file_holds):
    async with watching(vault.live()) as live:
        hosts_key, vault.key = vault.key, vault.key.rename(tmp_path / "copy")
        hosts_key.write_text(key_file_holds)

        vault.set("a", "one")
        await until(lambda: "a" in live.entries)


@pytest.mark.slow
async def test_argon2_runs_again_only_for_a_new_passphrase_and_then_in_a_child(
    vault, tmp_path, monkeypatch
):
    calls = []

    def counted(name, function):
        return lambda *args: (calls.append(name), function(*args))[1]

    phrase, new_phrase = tmp_path / "phrase", tmp_path / "new-phrase"
    phrase.write_text("one")
    new_phrase.write_text("two")
    vault.cli("slot", "add", "--new-passphrase-file", phrase)
    monkeypatch.setattr(mirror, "stretch_in_child", counted("child", mirror.stretch_in_child))
    with monkeypatch.context() as patch:
        patch.setattr(file, "stretch", counted("here", file.stretch))
        live = open_live_vault(vault.path, None, phrase)

    async with watching(live):
        vault.cli("rotate")
        vault.set("a", "one")
        await until(lambda: "a" in live.entries)
        assert calls == ["here"]

        hosts_path, vault.path = vault.path, shutil.copy(vault.path, tmp_path / "draft")
        flags = ["--vault", vault.path, "--passphrase-file", phrase]
        assert cli("rotate", *flags, "--new-passphrase-file", new_phrase).status == 0
        vault.set("b", "two")
        new_phrase.replace(phrase)
        vault.path.replace(hosts_path)
        await until(lambda: "b" in live.entries)
        assert calls == ["here", "child"]


async def test_a_large_vault_is_read_off_the_event_loop(vault, monkeypatch):
    many = {str(n): api_key(str(n)) for n in range(10_000)}
    live = vault.live()
    vault.file().update(lambda contents: replace(contents, entries=many))
    threads, unseal = [], file.unseal

    def watched(*args):
        threads.append(threading.current_thread())
        return unseal(*args)

    monkeypatch.setattr(file, "unseal", watched)
    async with watching(live):
        await until(lambda: live.reloads["ok"])
        await some_polls()

    assert live.entries == many
    assert len(threads) == 1
    assert threads != [threading.current_thread()]


def test_opening_a_vault_loads_nothing_heavy_and_starts_no_thread(vault):
    code = (
        "import sys, threading; from blockhost.cli.vault.options import open_live_vault as o; "
        "vault = o(*sys.argv[1:], None); "
        "heavy = {'pydantic', 'aiohttp', 'grpc', 'rich'}; "
        "print(heavy & set(sys.modules), threading.active_count())"
    )

    output = subprocess.check_output([sys.executable, "-c", code, vault.path, vault.key], text=True)

    assert output == "set() 1\n"
