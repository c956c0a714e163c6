"""The HashiCorp Vault store against the real server."""

import asyncio
import contextlib
import dataclasses
import json
import time
from collections import Counter
from datetime import timedelta

import grpc
import pytest
from msgspec import structs

from blockhost._errors import UserError
from blockhost.cli.parameters import read_config
from blockhost.model.credentials import Entry
from blockhost.secrets.errors import (
    CredentialAbsent,
    CredentialExpired,
    CredentialMalformed,
    CredentialUnavailable,
)
from blockhost.secrets.hashicorp import connection, kv, login, refresh
from blockhost.secrets.hashicorp import store as store_module
from blockhost.secrets.hashicorp.store import HashiCorpStore
from blockhost.v1 import blockhost_pb2 as pb
from tests.sources.cluster import Cluster
from tests.sources.kit import (
    BLOCKS,
    WithToken,
    key_document,
    take,
)
from tests.support.hashicorp import TOOLS, HashiCorpVault
from tests.support.host import Host, Result, frames_of, until, wait_for
from tests.support.pages import fenced, run_script
from tests.vault.kit import api_key

pytestmark = pytest.mark.toolchains

PAGE = "docs/credentials.md"
TOKEN_FILE = 'token_file = "vault.token"'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server that was set up with the commands of the manual."""
    with HashiCorpVault(tmp_path_factory.mktemp("hashicorp")) as server:
        (server.folder / "blockhost.hcl").write_text(*fenced(PAGE, "hcl"))
        variables = {
            "HOME": str(server.folder),
            "VAULT_ADDR": server.address,
            "VAULT_CACERT": str(server.ca_file),
            "VAULT_TOKEN": server.root_token,
            "GITHUB_TOKEN": "the-github-token",
        }
        run_script(*fenced(PAGE, "sh"), server.folder, tools=[TOOLS], env=variables)
        for method in ("approle", "kubernetes"):
            server.call("POST", f"sys/auth/{method}", type=method)
        yield server


@pytest.fixture(autouse=True)
def patient_store(monkeypatch):
    monkeypatch.setattr(connection, "REQUEST_SECONDS", 60)
    monkeypatch.setattr(connection, "OUTAGE_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(login, "REVOKE_SECONDS", 60)
    monkeypatch.setattr(login, "UPKEEP_SECONDS", 0.05)


def write_config(server, folder, login=TOKEN_FILE, more="cache_seconds = 0"):
    """Writes the manual's example, for this server."""
    text = fenced(PAGE, "toml")[1].replace("https://vault.example.com:8200", server.address)
    if not (folder / "vault.token").exists():
        (folder / "vault.token").write_bytes((server.folder / "vault.token").read_bytes())
    path = folder / "blockhost.toml"
    path.write_text(f'{text.replace(TOKEN_FILE, login)}ca_file = "{server.ca_file}"\n{more}\n')
    return path


@pytest.fixture
async def open_store(server, tmp_path):
    async with contextlib.AsyncExitStack() as cleanup:

        def open_store(login=TOKEN_FILE, upkeep=False, **changes):
            spec = read_config(write_config(server, tmp_path, login)).stores["corp"]
            store = HashiCorpStore(structs.replace(spec, **changes))
            cleanup.push_async_callback(store.close)
            if upkeep:
                cleanup.callback(asyncio.create_task(store.watch()).cancel)
            return store

        yield open_store


@pytest.fixture
def requests(monkeypatch):
    """The requests that the server has answered, as (path, token, reply)."""
    seen, send = [], connection.Connection.request

    async def request(self, method, path, token="", body=None):
        reply = await send(self, method, path, token, body)
        seen.append((path, token, reply))
        return reply

    monkeypatch.setattr(connection.Connection, "request", request)
    return seen


def succeeded(requests, ending):
    return [token for path, token, reply in requests if path.endswith(ending) and reply.ok]


async def secret_of(store, entry_id="corp:team/github"):
    """Returns the API key, or the message if the store is unavailable."""
    try:
        return (await store.find(entry_id)).fields["api_key"]
    except CredentialUnavailable as error:
        return str(error)


async def until_it_serves(store):
    async with asyncio.timeout(60):
        while await secret_of(store) != "the-github-token":
            await asyncio.sleep(0.02)


# Reading and writing.


async def test_runs_share_one_read_of_a_known_or_unknown_id(open_store, requests):
    store = open_store(cache_seconds=300)
    for _ in range(2):
        finds = [store.find(id) for id in ["corp:team/github", "corp:absent"] * 20]
        answers = await asyncio.gather(*finds, return_exceptions=True)
        assert Counter(map(type, answers)) == {Entry: 20, CredentialAbsent: 20}
    assert len(requests) == 2 and list(store.entries) == ["corp:team/github"]


async def test_an_id_stays_below_the_prefix(server, open_store, tmp_path):
    (tmp_path / "vault.token").write_text(server.root_token)
    server.put("outside", key_document("outside"))
    store = open_store()
    for path in ["../outside", "a/../../outside", "%2e%2e/outside", "/outside", "", "team/github?"]:
        with pytest.raises(CredentialAbsent, match="cannot be in"):
            await store.find(f"corp:{path}")
        with pytest.raises(UserError, match="cannot have this id"):
            await store.put(api_key(f"corp:{path}"))
    await store.put(api_key("corp:auth0|é x+y@example.com/a:b"))
    assert server.call("LIST", "secret/metadata/blockhost/auth0%7C%C3%A9%20x+y@example.com")


async def test_strings_from_the_command_line_are_understood(server, open_store):
    token = {"provider": "acme", "type": "oauth2", "access_token": "12345"}
    strings = {"scopes": "a, b", "allowed_blocks": '["A"]', "access_token_expires_at": "99"}
    server.put("blockhost/strings", token | strings)
    entry = await open_store().find("corp:strings")
    assert (entry.scopes, entry.allowed_blocks, entry.expires_at) == (("a", "b"), ("A",), 99)
    assert entry.fields["access_token"] == "12345"


async def test_what_is_wrong_is_named(server, open_store):
    server.put("blockhost/misspelt", key_document("secret", onwer="alice"))
    with pytest.raises(CredentialMalformed, match='unknown field "onwer"'):
        await open_store().find("corp:misspelt")
    server.call("DELETE", "secret/data/blockhost/misspelt")
    with pytest.raises(CredentialAbsent, match="no secret secret/blockhost/misspelt"):
        await open_store().find("corp:misspelt")
    assert "does not let the host read" in await secret_of(open_store(prefix="other/"))
    assert "not trusted" in await secret_of(open_store(ca_file=""))


async def test_a_mount_that_is_missing_or_needs_check_and_set(server, open_store, tmp_path):
    (tmp_path / "vault.token").write_text(server.root_token)
    store = open_store(mount="strict")
    assert "is a KV version 2 mount" in await secret_of(store)
    server.mount("strict")
    server.call("POST", "strict/config", cas_required=True)
    for secret in ("first", "second"):
        await store.put(api_key("corp:key", secret))
        assert await secret_of(store, "corp:key") == secret


async def test_many_writes_at_once_are_in_effect_at_once(server, open_store):
    store = open_store(cache_seconds=300)
    entries = [
        dataclasses.replace(api_key(f"corp:many/{n}"), owner=f"u{n}", allowed_blocks=("A",))
        for n in range(50)
    ]
    await asyncio.gather(*(store.find(entry.id) for entry in entries), return_exceptions=True)
    await asyncio.gather(*map(store.put, entries))
    assert await asyncio.gather(*(store.find(entry.id) for entry in entries)) == entries
    assert [await store.delete("corp:many/0") for _ in range(2)] == [True, False]
    assert "corp:many/0" not in store.entries
    assert server.request("GET", "secret/metadata/blockhost/many/0")[0] == 404


async def test_deleting_destroys_the_versions_behind_a_deleted_one(server, open_store):
    for secret in ("first", "second"):
        server.put("blockhost/half-gone", key_document(secret))
    server.call("DELETE", "secret/data/blockhost/half-gone")
    assert await open_store().delete("corp:half-gone")
    assert server.request("GET", "secret/data/blockhost/half-gone?version=1")[0] == 404


# Logging in.


async def test_a_token_is_renewed_and_a_new_file_is_taken_up(
    server, open_store, requests, tmp_path
):
    token = server.new_token("blockhost", period="1h")
    (tmp_path / "vault.token").write_text(f"\ufeff{token}\r\n")
    store = open_store(upkeep=True)
    await until(lambda: succeeded(requests, "lookup-self"))
    assert not succeeded(requests, "renew-self")
    with clock_ahead(1801):
        await until(lambda: succeeded(requests, "renew-self") == [token])
    assert "last_renewal_time" in server.call("GET", "auth/token/lookup-self", token)["data"]
    server.call("POST", "auth/token/revoke-self", token)
    assert "check the host's token" in await secret_of(store)
    (tmp_path / "vault.token").write_text(server.new_token("blockhost"))
    assert await secret_of(store) == "the-github-token"


@contextlib.contextmanager
def clock_ahead(seconds):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(login, "monotonic", lambda: time.monotonic() + seconds)
        yield


def approle(server, folder, name, **settings):
    role = f"auth/approle/role/{name}"
    server.call("POST", role, token_policies=["blockhost"], **settings)
    (folder / "secret-id").write_text(server.call("POST", f"{role}/secret-id")["data"]["secret_id"])
    role_id = server.call("GET", f"{role}/role-id")["data"]["role_id"]
    return f'approle = {{ role_id = "{role_id}", secret_id = {{ file = "secret-id" }} }}'


async def test_approle_outlives_its_tokens(server, open_store, requests, tmp_path):
    table = approle(server, tmp_path, "brief", token_ttl="2s", token_max_ttl="3s")
    store = open_store(table, upkeep=True)
    await until(lambda: len(succeeded(requests, "/login")) >= 2)
    first = next(reply for path, _, reply in requests if path.endswith("/login"))
    token = first.body["auth"]["client_token"]
    await until(lambda: server.request("GET", "auth/token/lookup-self", token)[0] == 403)
    await until_it_serves(store)


async def test_approle_replaces_only_a_dead_token(server, open_store, requests, tmp_path):
    store = open_store(approle(server, tmp_path, "steady"), prefix="")
    assert "does not let" in await secret_of(store, "corp:forbidden")
    assert await secret_of(store, "corp:blockhost/team/github") == "the-github-token"
    assert len(succeeded(requests, "/login")) == 1
    server.call("POST", "auth/token/revoke-self", requests[-1][1])
    assert await secret_of(store, "corp:blockhost/team/github") == "the-github-token"
    await store.close()
    assert server.request("GET", "auth/token/lookup-self", requests[-1][1])[0] == 403


async def test_a_wrong_secret_id_does_not_lock_the_role(server, open_store, requests, tmp_path):
    store = open_store(approle(server, tmp_path, "careful"))
    right = (tmp_path / "secret-id").read_text()
    (tmp_path / "secret-id").write_text("a-wrong-secret-id")
    for seconds in range(0, 700, 70):
        with clock_ahead(seconds):
            assert "refused the approle login" in await secret_of(store)
    assert len(requests) == 4
    (tmp_path / "secret-id").write_text(right)
    assert await secret_of(store) == "the-github-token"


async def test_kubernetes_logs_in_with_the_current_token(server, open_store, requests, tmp_path):
    with Cluster() as cluster:
        settings = {"kubernetes_ca_cert": server.ca_file.read_text(), "disable_local_ca_jwt": True}
        server.call("POST", "auth/kubernetes/config", kubernetes_host=cluster.url, **settings)
        server.call(
            "POST",
            "auth/kubernetes/role/blockhost",
            bound_service_account_names=["blockhost"],
            bound_service_account_namespaces=["apps"],
            token_policies=["blockhost"],
        )
        store = open_store('kubernetes = { role = "blockhost", token_file = "account" }')
        assert "No such file" in await secret_of(store)
        (tmp_path / "account").write_text(cluster.issue("stranger"))
        assert "refused the kubernetes login" in await secret_of(store)
        for _ in range(2):
            (tmp_path / "account").write_text(token := cluster.issue("blockhost"))
            assert await secret_of(store) == "the-github-token"
            assert cluster.reviewed[-1] == token
            server.call("POST", "auth/token/revoke-self", requests[-1][1])


# Outages.


async def test_a_sealed_and_a_stopped_server(server, open_store):
    store = open_store(upkeep=True)
    server.seal()
    try:
        assert await secret_of(store) == 'store "corp" is sealed'
    finally:
        server.unseal()
    await until_it_serves(store)
    server.stop()
    try:
        assert "could not be reached" in await secret_of(store)
        with pytest.raises(CredentialUnavailable):
            await store.put(api_key("corp:key"))
    finally:
        server.start_again()
    await until_it_serves(store)


async def test_few_runs_wait_for_a_silent_server(server, open_store, monkeypatch):
    monkeypatch.setattr(store_module, "SILENCE_SECONDS", 0.01)
    store = open_store()
    with server.frozen():
        waits = [asyncio.create_task(secret_of(store)) for _ in range(100)]
        await until(lambda: sum(wait.done() for wait in waits) >= 36)
        waits[0].cancel()
    answers = Counter(await asyncio.gather(*waits[1:]))
    assert answers["the-github-token"] in (63, 64) and len(answers) == 2


async def test_requests_fail_at_once_after_a_timeout(server, open_store, monkeypatch):
    monkeypatch.setattr(connection, "REQUEST_SECONDS", 0.1)
    monkeypatch.setattr(connection, "OUTAGE_PAUSE_SECONDS", 600)
    store = open_store()
    with server.frozen():
        assert "did not answer" in await secret_of(store)
    monkeypatch.setattr(connection, "REQUEST_SECONDS", 60)
    assert "did not answer" in await secret_of(store)


# OAuth2.


def put_token(server, name, issuer):
    fields = issuer.credential(token_endpoint_auth_method="client_secret_basic")
    server.put(f"blockhost/{name}", {"provider": "acme", "type": "oauth2", "owner": "al", **fields})


async def token_of(store, name):
    """Asks until the refresh is over, as a client that retries would."""
    async with asyncio.timeout(60):
        while True:
            with contextlib.suppress(CredentialUnavailable):
                return (await store.refresh(f"corp:{name}")).fields["access_token"]
            await asyncio.sleep(0.02)


async def test_a_slow_refresh_keeps_its_claim(server, open_store, issuer, monkeypatch):
    monkeypatch.setattr(refresh, "RENEW_CLAIM_SECONDS", 0.05)
    put_token(server, "slow", issuer)
    issuer.may_answer.clear()
    waits = [asyncio.create_task(token_of(open_store(), "slow")) for _ in range(5)]
    path = "secret/metadata/blockhost/slow"
    await until(lambda: server.call("GET", path)["data"]["current_version"] >= 4)
    issuer.may_answer.set()
    assert await asyncio.gather(*waits) == ["access-token-1"] * 5
    saved = server.get("blockhost/slow")
    assert (saved["refresh_token"], saved["owner"]) == ("refresh-token-1", "al")
    assert "refreshing" not in saved and len(issuer.requests) == 1


async def test_a_token_is_not_used_before_it_is_saved(server, open_store, issuer):
    put_token(server, "held", issuer)
    store = open_store()
    issuer.may_answer.clear()
    wait = asyncio.create_task(token_of(store, "held"))
    await until(lambda: issuer.requests)
    server.seal()
    try:
        issuer.may_answer.set()
        await until(lambda: store.refreshes["unsaved"])
        assert not wait.done()
    finally:
        server.unseal()
    assert await wait == server.get("blockhost/held")["access_token"] == "access-token-1"
    assert len(issuer.requests) == 1


async def test_a_host_that_cannot_save_does_not_refresh(server, open_store, issuer, tmp_path):
    policy = 'path "secret/data/*" { capabilities = ["read"] }'
    server.call("PUT", "sys/policies/acl/reader", policy=policy)
    (tmp_path / "vault.token").write_text(server.new_token("reader"))
    put_token(server, "unwritable", issuer)
    store = open_store()
    with pytest.raises(CredentialUnavailable, match="does not let the host write"):
        await store.refresh("corp:unwritable")
    assert issuer.requests == []
    with pytest.raises(UserError, match="does not let the host delete"):
        await store.delete("corp:unwritable")


async def test_a_failed_refresh_ends_its_claim(server, open_store, issuer):
    put_token(server, "revoked", issuer)
    issuer.revoked = True
    with pytest.raises(CredentialExpired, match="authorize again"):
        await token_of(open_store(), "revoked")
    assert "refreshing" not in server.get("blockhost/revoked")


@pytest.mark.parametrize("replacement", [None, key_document("replaced")])
async def test_a_refresh_does_not_undo_a_write(server, open_store, issuer, replacement):
    put_token(server, "raced", issuer)
    store = open_store()
    issuer.may_answer.clear()
    wait = asyncio.create_task(store.refresh("corp:raced"))
    await until(lambda: issuer.requests)
    await (
        store.put(api_key("corp:raced", "replaced")) if replacement else store.delete("corp:raced")
    )
    issuer.may_answer.set()
    await until(lambda: store.refreshes)
    await asyncio.gather(wait, return_exceptions=True)
    assert server.get("blockhost/raced") == replacement


@pytest.mark.parametrize("step", ["read", "update"])
async def test_a_late_answer_to_a_refresh_is_not_cached_over_a_write(
    server, open_store, issuer, monkeypatch, step
):
    put_token(server, "late", issuer)
    store = open_store(cache_seconds=300)
    await store.find("corp:late")
    ask, writes = getattr(kv.KeyValues, step), []

    async def answer_late(*arguments):
        answer = await ask(*arguments)
        if not writes:
            writes.append(asyncio.create_task(store.put(api_key("corp:late", "replaced"))))
            await asyncio.wait(writes, timeout=0.3)  # The write gets its chance to overtake.
        return answer

    monkeypatch.setattr(kv.KeyValues, step, answer_late)
    take_up, after_write = store._refresher._take_up, []

    def note(entry_id, data):
        entry = take_up(entry_id, data)
        if writes and writes[0].done():
            after_write.append(entry.type)
        return entry

    monkeypatch.setattr(store._refresher, "_take_up", note)
    await store.refresh("corp:late")
    await writes[0]
    assert "oauth2" not in after_write
    assert await secret_of(store, "corp:late") == "replaced"


async def test_the_age_of_a_claim_is_by_the_servers_clock(server, open_store, issuer, monkeypatch):
    fields = {"provider": "acme", "type": "oauth2", **issuer.credential()}
    server.put("blockhost/left", fields | {"refreshing": "a-dead-host"})
    read_date = kv.parsedate_to_datetime
    monkeypatch.setattr(kv, "parsedate_to_datetime", lambda text: read_date(text) + timedelta(1))
    monkeypatch.setattr(refresh, "CLAIM_SECONDS", 3600)
    monkeypatch.setattr(refresh, "WATCH_SECONDS", 0.2)
    assert await token_of(open_store(), "left") == "access-token-1"


# Whole hosts.


def start_host(server, folder):
    (folder / "app.token").write_text("app" * 12)
    caller = '[callers.app]\ntoken_file = "app.token"\nmanage_credentials = true'
    config = write_config(server, folder, more=f"cache_seconds = 0.5\n{caller}")
    host = Host(*BLOCKS, "--config", config, "--workers", 1, "--log-level", "debug")
    host.stub = WithToken(host.stub, "app" * 12)
    return host


@pytest.fixture(scope="module")
def host(server, tmp_path_factory):
    with start_host(server, tmp_path_factory.mktemp("host")) as host:
        yield host


def settled(host, credential, user="", block="Take"):
    """`take`, with the retries that a client would make."""

    def outcome():
        return (found := take(host, credential, user, block)) != "CREDENTIAL_UNAVAILABLE" and found

    return wait_for(outcome, seconds=90)


def test_a_host_follows_a_changed_secret(server, host):
    assert settled(host, "corp:changing") == "CREDENTIAL_NOT_FOUND"
    for secret in ("the-first-secret", "the-second-secret"):
        server.put("blockhost/changing", key_document(secret))
        wait_for(lambda: take(host, "corp:changing", block="TakeInTurn") == secret)  # noqa: B023
    server.put("blockhost/changing", {"api_key": "no provider"})
    wait_for(lambda: take(host, "corp:changing") == "CREDENTIAL_REJECTED")
    assert (server.folder / "vault.token").read_text() not in host.log()


def test_a_host_writes_a_users_credential_to_the_store(server, host):
    id, fields = "corp:users/alice/acme", json.dumps({"api_key": "secret-of-alice"})
    put = pb.PutCredentialRequest(id=id, provider="acme", type="api_key", fields_json=fields)
    put.MergeFrom(pb.PutCredentialRequest(owner="alice", allowed_blocks=["Take"]))
    host.stub.PutCredential(put)
    assert settled(host, id, "alice") == "secret-of-alice"
    assert (
        settled(host, id, "bob")
        == settled(host, id, "alice", "TakeInTurn")
        == "CREDENTIAL_REJECTED"
    )
    assert not host.stub.ListCredentials(pb.ListCredentialsRequest()).credentials
    host.stub.DeleteCredential(pb.DeleteCredentialRequest(id=id))
    assert settled(host, id, "alice") == "CREDENTIAL_NOT_FOUND"
    with pytest.raises(grpc.RpcError) as caught:
        host.stub.DeleteCredential(pb.DeleteCredentialRequest(id="corp:../x"))
    assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_a_host_starts_and_serves_without_its_store(server, tmp_path):
    with contextlib.ExitStack() as cleanup:
        with server.frozen():
            host = cleanup.enter_context(start_host(server, tmp_path))
            frames = frames_of(host.start("Take", credentials={"credentials": "corp:team/github"}))
            started = next(frames)
            assert host.run("Variables").code == "DONE"
            error = Result.of([started, *frames]).error
            assert error.code == pb.ERROR_CODE_CREDENTIAL_UNAVAILABLE
            assert error.retryable and not error.block_started
        assert settled(host, "corp:team/github") == "the-github-token"


async def test_two_hosts_refresh_once_even_if_one_dies(
    server, host, issuer, open_store, tmp_path, monkeypatch
):
    def begin(each, name):
        return each.start("Take", credentials={"credentials": name}, context={"user_id": "al"})

    with start_host(server, tmp_path) as other:
        put_token(server, "shared", issuer)
        issuer.may_answer.clear()
        calls = [begin(each, "corp:shared") for each in (host, other) * 5]
        wait_for(lambda: issuer.requests)
        issuer.may_answer.set()
        codes = {Result.of(frames_of(call)).code for call in calls}
        assert codes <= {"DONE", "CREDENTIAL_UNAVAILABLE"}
        assert [settled(each, "corp:shared", "al") for each in (host, other)] == [
            "access-token-1"
        ] * 2
        assert len(issuer.requests) == 1

        # The issuer receives the request of the host that dies, and does not act on it.
        issuer.generation, issuer.canned = 0, (503, {}, {})
        put_token(server, "orphan", issuer)
        issuer.may_answer.clear()
        calls = [begin(other, "corp:orphan")]
        wait_for(lambda: len(issuer.requests) == 2)
        other.process.kill()
        other.process.wait()
    assert "refreshing" in server.get("blockhost/orphan")
    issuer.canned = None
    issuer.may_answer.set()
    monkeypatch.setattr(refresh, "CLAIM_SECONDS", 0.5)
    monkeypatch.setattr(refresh, "WATCH_SECONDS", 0.2)
    assert await token_of(open_store(), "orphan") == "access-token-1"
    assert settled(host, "corp:orphan", "al") == "access-token-1" and len(issuer.requests) == 3
