"""The vault as a caller meets it: through real hosts."""

import signal
import subprocess
from dataclasses import replace

import pytest

from tests.support.host import Host, Result, cli, frames_of, wait_for
from tests.vault.issuer import CLIENT_SECRET
from tests.vault.kit import BLOCKS, SAMPLE, Vault, api_key, swap_data_link


def serve(*flags, env=None):
    return Host(BLOCKS, "--workers", 1, *flags, env=env)


def start(host, entry_id="c"):
    return host.start("Reveal", credentials={"credentials": entry_id})


def finish(call):
    return Result.of(frames_of(call))


def seen(call):
    """The secret that the block got, or else the error's code."""
    result = finish(call)
    return result.values[0][::-1] if result.done else result.code


def test_a_host_does_not_start_on_a_damaged_vault(vault):
    vault.swap_in(vault.path.read_bytes()[:-1])

    result = cli("serve", BLOCKS, "--listen", "127.0.0.1:0", "--exit-with-stdin", *vault.flags)

    assert (result.returncode, result.stdout) == (2, "")
    assert "is damaged" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_host_serves_the_version_1_sample_with_a_passphrase_from_a_variable():
    passphrase = (SAMPLE / "passphrase.txt").read_text("utf-8")
    with serve(
        "--vault", SAMPLE / "sample.vault", env={"BLOCKHOST_PASSPHRASE": passphrase}
    ) as host:
        assert seen(start(host, "search")) == "sample-key-ü-🔑"
        assert seen(start(host, "calendar")) == "sample-access-token"
        assert seen(start(host, "mail")) == "CREDENTIAL_REJECTED"


@pytest.mark.slow
def test_a_host_follows_a_large_mounted_secret_and_outlasts_a_bad_update(vault, tmp_path):
    mount, new_key = tmp_path / "mount", tmp_path / "new.key"
    many = {str(n): api_key(str(n)) for n in range(10_000)}
    vault.file().update(lambda contents: replace(contents, entries=many))
    vault.set("c", "secret-one")
    swap_data_link(mount, {"v": vault.path.read_bytes(), "k": vault.key.read_bytes()})
    vault.set("c", "secret-two")
    vault.cli("rotate", "--new-key-file", new_key)
    update = {"v": vault.path.read_bytes(), "k": new_key.read_bytes()}
    assert len(update["v"]) == (mount / "v").stat().st_size

    with serve("--vault", mount / "v", "--key-file", mount / "k") as host:
        assert seen(start(host)) == "secret-one"

        swap_data_link(mount, update)
        wait_for(lambda: seen(start(host)) == "secret-two")

        swap_data_link(mount, update | {"v": update["v"][:5000]})
        wait_for(lambda: "is damaged" in host.log())
        assert seen(start(host)) == "secret-two"


@pytest.mark.slow
def test_runs_on_two_hosts_cause_one_refresh_which_survives_a_restart(vault, issuer, tmp_path):
    issuer.use_tls(tmp_path / "issuer.pem")
    trust = {"SSL_CERT_FILE": tmp_path / "issuer.pem"}
    vault.set("c", issuer.credential(100), "oauth2")

    with serve(*vault.flags, env=trust) as one, serve(*vault.flags, env=trust) as two:
        issuer.may_answer.clear()
        calls = [start(host) for host in (one, two) * 20]
        for call in calls:
            call.initial_metadata()
        wait_for(lambda: issuer.requests)
        issuer.may_answer.set()

        assert {seen(call) for call in calls} == {"access-token-1"}
    with serve(*vault.flags, env=trust) as restarted:
        assert seen(start(restarted)) == "access-token-1"

    assert issuer.requests == ["basic"]
    assert vault.entries()["c"].fields["refresh_token"] == "refresh-token-1"
    for secret in ("access-token-", "refresh-token-", CLIENT_SECRET[:13]):
        assert secret not in one.log() + two.log()


def test_a_refresh_is_saved_though_its_run_is_cancelled_and_the_host_is_stopping(vault, issuer):
    vault.set("c", issuer.credential(), "oauth2")
    issuer.may_answer.clear()

    with serve(*vault.flags) as host:
        call = start(host)
        wait_for(lambda: issuer.requests)
        call.cancel()
        host.process.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            host.process.wait(1)
        issuer.may_answer.set()

        assert host.process.wait(60) == 0
    assert vault.entries()["c"].fields["refresh_token"] == "refresh-token-1"


def test_an_outage_is_retryable_and_a_revoked_grant_says_what_to_do(vault, issuer):
    vault.set("valid", issuer.credential(200), "oauth2")
    vault.set("c", issuer.credential(), "oauth2")
    issuer.canned = (503, b"", {})

    with serve(*vault.flags) as host:
        assert seen(start(host, "valid")) == "access-token-0"
        outage = finish(start(host))
        assert outage.code == "CREDENTIAL_UNAVAILABLE"
        assert (outage.error.retryable, outage.error.block_started) == (True, False)

        issuer.canned = None
        assert seen(start(host)) == "access-token-1"

        # "valid" holds the refresh token that "c" has just spent.
        revoked = finish(start(host, "valid"))
        assert (revoked.code, revoked.error.retryable) == ("CREDENTIAL_EXPIRED", False)
        assert "`blockhost vault set valid`" in revoked.error.message
        assert "refresh-token-0" not in revoked.error.message + host.log()


def test_a_host_with_a_read_only_vault_never_contacts_the_issuer(issuer, tmp_path):
    vault = Vault(tmp_path / "mount")
    vault.set("valid", issuer.credential(200), "oauth2")
    vault.set("c", issuer.credential(), "oauth2")
    vault.path.parent.chmod(0o500)

    with serve(*vault.flags) as host:
        assert seen(start(host, "valid")) == "access-token-0"
        expired = finish(start(host))

    assert expired.code == "CREDENTIAL_EXPIRED"
    assert "is read-only" in expired.error.message
    assert issuer.requests == []
