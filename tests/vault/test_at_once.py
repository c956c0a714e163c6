"""Many refreshes, writes and lookups at once, in one host and beside others."""

import asyncio
import os
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from blockhost.model.credentials import Entry
from blockhost.secrets import oauth, refresher
from blockhost.secrets.errors import CredentialExpired
from blockhost.secrets.vault import disk
from tests.support.host import until
from tests.vault.issuer import Issuer
from tests.vault.kit import Vault, api_key


class Crowd(Issuer):
    """Has one grant for each refresh token."""

    request_queue_size = 256

    def __init__(self):
        super().__init__()
        self.spent = []

    def _decide(self, method, client, form):
        self.spent.append(token := form["refresh_token"])
        return 200, {"access_token": f"access-{token}", "refresh_token": f"next-{token}"}, {}


@pytest.fixture(autouse=True)
def patient_runs(monkeypatch):
    monkeypatch.setattr(refresher, "WAIT_SECONDS", 120)
    monkeypatch.setattr(oauth, "REQUEST_SECONDS", 120)


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


@pytest.mark.slow
async def test_a_hundred_refreshes_and_writes_on_two_hosts_beside_the_command(vault):
    ids = [str(number) for number in range(100)]
    with Crowd() as issuer:
        entries = {str(number): api_key(str(number)) for number in range(10_000)}
        for name in ids:
            entries[name] = Entry(name, "acme", "oauth2", issuer.credential(refresh_token=name))
        vault.file().update(lambda contents: replace(contents, entries=entries))
        hosts = [vault.live(), vault.live()]
        issuer.may_answer.clear()

        refreshes = asyncio.gather(*(host.refresh(name) for name in ids for host in hosts))
        await until(lambda: len(issuer.spent) >= 100)
        # The issuer has answered none of them, and writes go ahead all the same.
        await hosts[0].put(api_key("early"))
        writes = asyncio.gather(
            *(hosts[int(name) % 2].put(api_key(f"put-{name}")) for name in ids),
            asyncio.to_thread(vault.set, "command", "secret"),
        )
        issuer.may_answer.set()
        tokens = [entry.fields["access_token"] for entry in await refreshes]
        await writes
        await asyncio.gather(*(host.close() for host in hosts))

    assert tokens == [f"access-{name}" for name in ids for _ in hosts]
    assert sorted(issuer.spent) == sorted(ids)
    saved = vault.entries()
    assert set(saved) == {*entries, "early", "command", *(f"put-{name}" for name in ids)}
    assert [saved[name].fields["refresh_token"] for name in ids] == [f"next-{n}" for n in ids]
    assert sorted(os.listdir(vault.path.parent)) == ["secrets.vault", "vault.key"]


async def test_writes_share_one_save_and_the_event_loop_runs_during_it(vault, monkeypatch):
    live, saves, may_save = vault.live(), [], threading.Event()
    save = disk.LockedFile.replace

    def slow_save(file, data):
        saves.append(data)
        assert may_save.wait(60)
        save(file, data)

    monkeypatch.setattr(disk.LockedFile, "replace", slow_save)
    writes = asyncio.gather(*(live.put(api_key(str(number))) for number in range(100)))
    await until(lambda: saves)

    assert (await live.find("0"), writes.done()) == (None, False)
    may_save.set()
    await writes
    assert (len(saves), len(vault.entries())) == (1, 100)


async def test_unknown_ids_share_one_look_that_reads_only_the_checksum(vault, monkeypatch):
    live = vault.live()
    looks, reads = counted(monkeypatch, disk, "read_ending"), counted(monkeypatch, disk, "read")

    assert await asyncio.gather(*(live.find(str(n)) for n in range(100))) == [None] * 100
    assert (len(looks), len(reads)) == (1, 0)

    vault.swap_in(vault.path.read_bytes()[:-1])
    assert [await live.find("a") for _ in range(3)] == [None] * 3
    assert len(reads) == 1


async def test_a_lookup_does_not_rely_on_a_look_that_began_before_it(vault, monkeypatch):
    live, has_read, may_return = vault.live(), threading.Event(), threading.Event()
    read_ending = disk.read_ending

    def slow_read(path):
        ending = read_ending(path)
        has_read.set()
        assert may_return.wait(60)
        return ending

    monkeypatch.setattr(disk, "read_ending", slow_read)
    early = asyncio.create_task(live.find("a"))
    await until(has_read.is_set)
    vault.set("a", "one")
    cancelled, late = (asyncio.create_task(live.find("a")) for _ in range(2))
    await asyncio.sleep(0)
    cancelled.cancel()
    may_return.set()

    assert (await late).fields == {"api_key": "one"}
    await early


@pytest.mark.parametrize("change", ["deleted", "new grant", "same grant"])
async def test_a_write_during_a_refresh_is_not_undone(vault, issuer, change):
    vault.set("c", issuer.credential(), "oauth2")
    live = vault.live()
    old = live.entries["c"]
    issuer.may_answer.clear()
    run = asyncio.create_task(live.refresh("c"))
    await until(lambda: issuer.requests)

    if change == "deleted":
        await live.delete("c")
    elif change == "new grant":
        await live.put(replace(old, fields=issuer.credential(9999, refresh_token="other")))
    else:
        await live.put(replace(old, owner="ada", fields=old.fields | {"client_secret": "new"}))
    issuer.may_answer.set()

    if change == "deleted":
        with pytest.raises(CredentialExpired, match="removed"):
            await run
        assert vault.entries() == {}
    elif change == "new grant":
        assert (await run).fields["refresh_token"] == "other"
    else:
        entry = await run
        assert (entry.owner, entry.fields["client_secret"]) == ("ada", "new")
        assert entry.fields["refresh_token"] == "refresh-token-1"
    await live.close()


def first_release_may_refresh(vault):
    """Takes the first step of that release's trial write, which comes before its request."""
    try:
        vault.path.with_name(".secrets.vault.tmp").unlink(missing_ok=True)
    except OSError:
        return False
    return True


async def test_the_first_release_cannot_refresh_until_the_last_refresh_is_saved(vault):
    with Issuer() as one, Issuer() as two:
        issuers, runs = {"one": one, "two": two}, {}
        for name, issuer in issuers.items():
            vault.set(name, issuer.credential(), "oauth2")
            issuer.may_answer.clear()
        vault.path.with_name(".secrets.vault.tmp").write_text("what a killed writer left")
        hosts = {name: vault.live() for name in issuers}
        for name, host in hosts.items():
            runs[name] = asyncio.create_task(host.refresh(name))
        await until(lambda: one.requests and two.requests)
        for name, issuer in issuers.items():
            vault.set("other", "a write goes ahead")
            assert not first_release_may_refresh(vault)
            issuer.may_answer.set()
            await runs[name]
            await hosts[name].close()
    assert first_release_may_refresh(vault)


async def test_the_first_release_can_save_a_token_while_this_host_waits(vault, issuer, monkeypatch):
    vault.set("c", issuer.credential(), "oauth2")
    live = vault.live()
    with disk.LockedFile(vault.path) as old_host:
        old_host.read()
        waits = counted(monkeypatch, disk.LockedFile, "_wait_for_lock")
        run = asyncio.create_task(live.refresh("c"))
        await until(lambda: waits)
        assert first_release_may_refresh(vault)
    await run
    await live.close()


@pytest.mark.slow
def test_a_host_killed_at_any_line_leaves_a_whole_vault_and_no_claim(tmp_path):
    with Crowd() as issuer:
        Vault(tmp_path / "start").set("c", issuer.credential(refresh_token="c"), "oauth2")
        script = Path(__file__).with_name("kill_everywhere.py")
        subprocess.run([sys.executable, script, "start", "out", "host"], cwd=tmp_path, check=True)

    states = set()
    for folder in (tmp_path / "out").iterdir():
        entries = Vault(folder, create=False).entries()
        states.add((entries["c"].fields["refresh_token"], "put" in entries))
        claim = disk.Claim(folder / "secrets.vault", "c")
        assert claim.take()
        claim.release()
        Vault(folder, create=False).set("next", "write")
        assert sorted(os.listdir(folder)) == ["secrets.vault", "vault.key"]
    assert states == {("c", False), ("next-c", False), ("next-c", True)}
