"""The host's rules for changing credentials, without a transport."""

import asyncio
import fcntl
import logging

import pytest

from blockhost.host.credential_writes import CredentialWrites
from blockhost.model.callers import ANYONE, Caller
from blockhost.model.channel import Channel
from blockhost.model.run import Refusal, RefusalReason
from blockhost.secrets.vault import disk
from tests.support.host import until

ADMIN = Caller("admin", manage_credentials=True)
LOOPBACK = Channel(encrypted=False, peer="127.0.0.1")


class Lines(list):
    level = logging.INFO

    def write(self, level, message, fields):
        self.append(message)


def writes_to(store, log=None, draining=False):
    def deny(caller, message):
        return Refusal(RefusalReason.PERMISSION_DENIED, message)

    return CredentialWrites(store, Lines() if log is None else log, deny, lambda: draining)


def put(writes, caller=ADMIN, channel=LOOPBACK):
    fields = '{"api_key": "secret"}'
    return writes.put(caller, channel, id="a", provider="acme", type="api_key", fields_json=fields)


@pytest.mark.parametrize("encrypted", [False, True])
async def test_a_secret_from_another_machine_needs_tls(vault, encrypted):
    result = await put(writes_to(vault.live()), channel=Channel(encrypted, "192.0.2.1"))

    assert ("a" in vault.entries()) is encrypted
    assert encrypted or "unencrypted TCP" in result.message


async def test_a_host_with_no_callers_takes_no_writes(vault):
    refusal = await put(writes_to(vault.live()), ANYONE)

    assert refusal.reason is RefusalReason.PERMISSION_DENIED
    assert "manage_credentials = true" in refusal.message


async def test_a_host_with_no_vault_says_so():
    for refusal in (await put(writes_to(None)), await writes_to(None).delete(ADMIN, "a")):
        assert refusal.reason is RefusalReason.FAILED_PRECONDITION
        assert "--vault" in refusal.message


async def test_a_drain_and_a_held_lock_are_worth_a_retry(vault, monkeypatch):
    assert (await put(writes_to(vault.live(), draining=True))).reason is RefusalReason.UNAVAILABLE

    monkeypatch.setattr(disk, "LOCK_SECONDS", 0)
    with vault.path.open() as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        assert (await put(writes_to(vault.live()))).reason is RefusalReason.UNAVAILABLE
    assert vault.entries() == {}


async def test_a_write_whose_call_is_cancelled_is_still_audited(vault):
    log = Lines()
    with vault.path.open() as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        call = asyncio.create_task(put(writes_to(vault.live(), log)))
        await asyncio.sleep(0)
        call.cancel()

    await until(lambda: log)
    assert (log, list(vault.entries())) == (["credential stored"], ["a"])
