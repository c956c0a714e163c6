"""OAuth2 refresh, against an issuer that revokes the grant if a refresh token is reused."""

import asyncio
import fcntl
import socket
import time
from email.utils import formatdate

import pytest

from blockhost.model.credentials import Entry
from blockhost.secrets import oauth, refresher
from blockhost.secrets.errors import CredentialExpired, CredentialUnavailable
from tests.support.host import until
from tests.vault.issuer import CLIENT_SECRET, Issuer
from tests.vault.kit import api_key


@pytest.fixture
async def start(vault, issuer, monkeypatch):
    """Stores a credential "c", and opens the vault as a host does."""
    monkeypatch.setattr(refresher, "SAVE_RETRY_SECONDS", 0.02)
    opened = []

    def start(*args, **changes):
        vault.set("c", issuer.credential(*args, **changes), "oauth2")
        opened.append(vault.live())
        return opened[-1]

    yield start
    issuer.may_answer.set()
    for live in opened:
        await live.close()


async def token(live):
    return (await live.refresh("c")).fields["access_token"]


async def paused_refresh(live, issuer):
    """A refresh whose old token is spent, and whose reply has not been sent."""
    issuer.may_answer.clear()
    run = asyncio.create_task(token(live))
    await until(lambda: issuer.requests)
    return run


def saved(vault):
    return vault.entries()["c"].fields


@pytest.mark.parametrize(
    ("left", "lifetime", "due"),
    [
        (301, None, False),
        (299, None, True),
        (301, 3600, False),
        (299, 3600, True),
        (299, 300, False),
        (31, 60, False),
        (29, 60, True),
        (-1, 60, True),
    ],
)
def test_when_a_refresh_is_due(left, lifetime, due):
    fields = {"token_url": "", "refresh_token": "", "access_token_expires_at": 10_000}
    if lifetime:
        fields["refreshed_at"] = 10_000 - lifetime

    assert refresher.is_due(Entry("c", "acme", "oauth2", fields), 10_000 - left) is due


async def test_runs_at_once_on_two_hosts_cause_one_refresh(start, vault, issuer):
    hosts = [start(100), vault.live()]

    tokens = await asyncio.gather(*(token(host) for host in hosts * 20))

    assert set(tokens) == {"access-token-1"}
    assert issuer.requests == ["basic"]
    assert saved(vault)["refresh_token"] == "refresh-token-1"
    assert hosts[0].refreshes + hosts[1].refreshes == {"ok": 1}


@pytest.mark.parametrize(
    ("accepts", "settings", "requests"),
    [
        ("basic", {}, ["basic", "basic"]),
        ("post", {}, ["basic", "post", "post"]),
        ("post", {"token_endpoint_auth_method": "client_secret_post"}, ["post", "post"]),
        ("public", {"client_secret": None}, ["public", "public"]),
    ],
)
async def test_each_way_of_authenticating_the_client(
    start, issuer, monkeypatch, accepts, settings, requests
):
    issuer.accepts = {accepts}
    monkeypatch.setattr(oauth, "ASSUMED_LIFETIME", 0)
    issuer.extras = {}
    live = start(**settings)

    assert [await token(live), await token(live)] == ["access-token-1", "access-token-2"]
    assert issuer.requests == requests


async def test_a_short_lived_token_is_not_refreshed_by_every_run(start, vault, issuer):
    issuer.extras = {"expires_in": 200}
    live = start()

    assert {await token(host) for host in (live, live, vault.live())} == {"access-token-1"}


@pytest.mark.parametrize(
    ("extras", "lifetime", "scopes"),
    [
        ({"expires_in": "7200", "scope": "a b"}, 7200, ["a", "b"]),
        ({"expires_in": 900.5, "scope": "a,b"}, 900, ["a", "b"]),
        ({"expires_in": "soon", "scope": ["a"]}, 3600, ["read"]),
        ({"scope": ""}, 3600, ["read"]),
        ({"expires_in": 0}, 3600, ["read"]),
    ],
)
async def test_replies_as_real_issuers_spell_them(start, vault, issuer, extras, lifetime, scopes):
    issuer.extras = extras

    await token(start())

    fields = saved(vault)
    assert fields["access_token_expires_at"] - fields["refreshed_at"] == lifetime
    assert fields["scopes"] == scopes


@pytest.mark.parametrize(
    ("extras", "lifetime"), [({}, 900), ({"expires_in": 0}, 900), ({"expires_in": 7200}, 7200)]
)
async def test_a_stated_lifetime_serves_if_the_reply_has_none(start, issuer, extras, lifetime):
    issuer.extras = extras

    entry = await start(access_token_lifetime=900, access_token_expires_at=None).refresh("c")

    assert entry.expires_at - entry.fields["refreshed_at"] == lifetime
    assert "access_token_lifetime" not in entry.for_worker()


@pytest.mark.parametrize("changes", [{"access_token_lifetime": 0}, {"refresh_token": None}])
def test_a_lifetime_that_could_not_work_is_refused(vault, issuer, changes):
    fields = issuer.credential(access_token_lifetime=900) | changes

    assert '"access_token_lifetime" ' in vault.try_set("c", fields, "oauth2").text


async def test_offline_access_outlasts_a_reply_that_leaves_it_out(start, issuer):
    issuer.extras = {"scope": "Mail.Read"}

    entry = await start(scopes=["offline_access", "Mail.Read", "Mail.Send"]).refresh("c")

    assert entry.scopes == ("Mail.Read", "offline_access")


async def test_a_form_encoded_reply_is_read(start, vault, issuer):
    issuer.canned = (200, b"access_token=a%2Bb&expires_in=600&refresh_token=r&scope=x%2Cy\n", {})
    assert await token(start()) == "a+b"
    assert (saved(vault)["refresh_token"], saved(vault)["scopes"]) == ("r", ["x", "y"])

    issuer.canned = (200, b"error=bad_refresh_token&error_description=Gone", {})
    with pytest.raises(CredentialExpired, match="revoked"):
        await token(start())


async def test_an_issuer_that_takes_no_connection_is_unreachable(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        live = start(token_url=f"http://127.0.0.1:{closed.getsockname()[1]}/token")

        with pytest.raises(CredentialUnavailable, match="could not be reached") as caught:
            await token(live)
    assert "spent" not in str(caught.value)


async def test_an_issuer_that_does_not_rotate_leaves_the_refresh_token(start, vault, issuer):
    issuer.canned = (200, {"access_token": "new"}, {})

    assert await token(start()) == "new"
    assert saved(vault)["refresh_token"] == "refresh-token-0"


ECHO = f"refresh-token-0 {CLIENT_SECRET}"
FAILURES = {
    "503": ((503, ECHO.encode(), {}), CredentialUnavailable, "HTTP 503"),
    "429": ((429, {}, {}), CredentialUnavailable, "HTTP 429"),
    "busy": ((400, {"error": "temporarily_unavailable"}, {}), CredentialUnavailable, "HTTP 400"),
    "slack": ((200, {"ok": False, "error": "internal_error"}, {}), CredentialUnavailable, "200"),
    "slack down": ((200, {"error": "service_unavailable"}, {}), CredentialUnavailable, "200"),
    "html": ((200, b"<html>", {}), CredentialUnavailable, "no access token"),
    "deep": ((200, b"[" * 100_000, {}), CredentialUnavailable, "no access token"),
    "number": ((200, {"access_token": 5}, {}), CredentialUnavailable, "no access token"),
    "huge": ((200, b" " * 300_000, {}), CredentialUnavailable, "larger than"),
    "cut": ((200, b"{", {"Content-Length": 99}), CredentialUnavailable, "may be spent"),
    "client": ((401, {"error": "invalid_client"}, {}), CredentialExpired, "client_secret"),
    "echo": ((400, {"error": ECHO, "error_description": ECHO}, {}), CredentialExpired, "HTTP 400"),
}


@pytest.mark.parametrize("name", FAILURES)
async def test_a_failure_gives_the_old_token_or_an_error_with_no_secret(
    start, vault, issuer, caplog, name
):
    issuer.canned, error, words = FAILURES[name]
    assert await token(start(200)) == "access-token-0"

    with pytest.raises(error, match=words) as caught:
        await token(start())

    assert "could not refresh" in caplog.text
    for secret in ("refresh-token-0", CLIENT_SECRET):
        assert secret not in str(caught.value) + caplog.text
    assert saved(vault)["refresh_token"] == "refresh-token-0"


async def test_a_redirect_is_not_followed(start, issuer):
    with Issuer() as elsewhere:
        issuer.canned = (307, b"", {"Location": elsewhere.url})

        with pytest.raises(CredentialExpired, match="redirect"):
            await token(start())

        assert elsewhere.requests == []


async def test_an_untrusted_certificate_is_sent_nothing(start, issuer, tmp_path):
    issuer.use_tls(tmp_path / "issuer.pem")

    with pytest.raises(CredentialUnavailable, match="not trusted"):
        await token(start())
    assert issuer.requests == []


async def test_loopback_is_never_reached_through_a_proxy(start, monkeypatch):
    with Issuer() as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "direct.example")

        assert await token(start()) == "access-token-1"
        assert proxy.requests == []
        assert oauth._proxy_for("https://issuer.example/token") == proxy.url
        assert oauth._proxy_for("https://direct.example/token") is None


async def test_a_silent_issuer_is_given_up_on(start, issuer, monkeypatch):
    limits, timeout = {}, asyncio.timeout

    def noted(seconds):
        limits[seconds] = timeout(seconds)
        return limits[seconds]

    monkeypatch.setattr(asyncio, "timeout", noted)
    run = await paused_refresh(start(), issuer)
    limits[oauth.REQUEST_SECONDS].reschedule(asyncio.get_running_loop().time())

    with pytest.raises(CredentialUnavailable, match=r"did not answer within.*may be spent"):
        await run


async def test_a_failing_issuer_gets_a_pause(start, issuer, monkeypatch):
    monkeypatch.setattr(refresher, "PAUSES", (0, 1000))
    issuer.canned = (503, {}, {})
    live = start(200)

    assert {await token(live) for _ in range(20)} == {"access-token-0"}
    assert live.refreshes == {"unavailable": 2}
    assert len(issuer.requests) == 2


@pytest.mark.parametrize("as_date", [False, True])
async def test_retry_after_is_honoured_and_the_host_recovers(start, issuer, monkeypatch, as_date):
    wait = formatdate(time.time() + 100, usegmt=True) if as_date else 100
    issuer.canned = (503, {}, {"Retry-After": wait})
    live = start(200)
    await token(live)
    issuer.canned = None
    assert await token(live) == "access-token-0"

    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 101)
    assert await token(live) == "access-token-1"


async def test_invalid_grant_is_final_until_new_tokens_are_stored(start, vault, issuer):
    issuer.revoked = True
    live = start(200)
    watcher = asyncio.create_task(live.watch())
    for _ in range(3):
        with pytest.raises(CredentialExpired, match=r"invalid_grant.*`blockhost vault set c`"):
            await token(live)
    assert len(issuer.requests) == 1

    issuer.revoked, issuer.generation = False, 5
    vault.set("c", issuer.credential(refresh_token="refresh-token-5"), "oauth2")
    await until(lambda: live.reloads["ok"])
    watcher.cancel()
    assert await token(live) == "access-token-6"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"token_url": None}, "refreshing needs"),
        ({"refresh_token_expires_at": 1}, "so has its refresh token"),
    ],
)
async def test_what_cannot_be_refreshed_works_until_it_expires(start, issuer, changes, words):
    assert await token(start(200, **changes)) == "access-token-0"

    with pytest.raises(CredentialExpired, match=words):
        await token(start(**changes))
    assert issuer.requests == []


async def test_an_api_key_expires(vault):
    vault.set("old", {"api_key": "x", "expires_at": 1})
    live = vault.live()

    assert not live.needs_refresh(api_key("timeless"))
    assert live.needs_refresh(live.entries["old"])
    with pytest.raises(CredentialExpired, match="expired at 1970-01-01 00:00:01 UTC"):
        await live.refresh("old")


async def test_a_vault_that_fails_a_trial_write_keeps_the_issuer_unasked(start, vault, issuer):
    live = start()
    vault.path.with_name(".secrets.vault.new.tmp").mkdir()

    with pytest.raises((CredentialUnavailable, CredentialExpired), match="vault"):
        await token(live)
    assert issuer.requests == []


async def test_a_slow_refresh_outlives_the_runs_that_wait_for_it(start, vault, issuer, monkeypatch):
    monkeypatch.setattr(refresher, "WAIT_SECONDS", 0.05)
    live = start()
    with pytest.raises(CredentialUnavailable, match="has not finished"):
        await (await paused_refresh(live, issuer))

    issuer.may_answer.set()
    await until(lambda: live.refreshes["ok"])
    assert saved(vault)["refresh_token"] == "refresh-token-1"


async def test_close_waits_for_the_refresh_of_a_cancelled_run(start, vault, issuer):
    live = start()
    (await paused_refresh(live, issuer)).cancel()
    asyncio.get_running_loop().call_later(0.1, issuer.may_answer.set)

    await live.close()

    assert saved(vault)["refresh_token"] == "refresh-token-1"


async def test_close_does_not_wait_for_anothers_lock(start, vault, issuer):
    live = start()
    with vault.path.open() as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        run = asyncio.create_task(token(live))
        await asyncio.sleep(0.05)

        await asyncio.wait_for(live.close(), 30)

    with pytest.raises(CredentialUnavailable):
        await run
    assert issuer.requests == []


async def test_an_unsaved_token_is_held_and_the_spent_one_never_sent(start, vault, issuer, caplog):
    live = start()
    run = await paused_refresh(live, issuer)
    vault.path.chmod(0o400)
    issuer.may_answer.set()

    for attempt in (run, token(live)):
        with pytest.raises(CredentialUnavailable, match="could not be saved"):
            await attempt
    assert "held in memory" in caplog.text
    [claim] = vault.path.parent.glob(".*.lock")
    with claim.open() as other_host, pytest.raises(BlockingIOError):
        fcntl.flock(other_host, fcntl.LOCK_EX | fcntl.LOCK_NB)

    vault.path.chmod(0o600)
    await until(lambda: live.refreshes["ok"])
    assert await token(live) == saved(vault)["access_token"] == "access-token-1"
    assert len(issuer.requests) == 1


async def test_a_token_lost_at_shutdown_is_reported(start, vault, issuer, caplog):
    live = start(200)
    run = await paused_refresh(live, issuer)
    vault.path.chmod(0o400)
    issuer.may_answer.set()
    assert await run == "access-token-0"

    await live.close()

    assert "the new token is lost" in caplog.text


@pytest.mark.parametrize("replaced", [False, True])
async def test_a_file_swapped_in_during_a_refresh_keeps_its_changes(start, vault, issuer, replaced):
    live = start()
    contents = vault.file().read().with_entry(api_key("pulled"))
    if replaced:
        fields = issuer.credential(9999, access_token="by hand", refresh_token="other")
        contents = contents.with_entry(Entry("c", "acme", "oauth2", fields))
    run = await paused_refresh(live, issuer)

    vault.swap_in(contents.seal())
    issuer.may_answer.set()

    assert (
        await run == saved(vault)["access_token"] == ("by hand" if replaced else "access-token-1")
    )
    assert "pulled" in vault.entries()
