"""One host with a vault file, configured credentials and callers, and inline credentials."""

import json
import os

import grpc
import pytest

from blockhost._errors import ConfigError
from blockhost.cli.run.inline import take_inline_credentials
from blockhost.client import Client
from blockhost.v1 import blockhost_pb2 as pb
from tests.sources.kit import (
    BLOCKS,
    WithToken,
    attempt,
    audit_of,
    inline,
    key_document,
    take,
)
from tests.support import batches
from tests.support.host import Host, cli, wait_for
from tests.support.pages import fenced
from tests.vault.kit import Vault, swap_data_link

KEY = key_document("an-inline-secret")
CONFIG = """
[callers.billing]
token_file = "billing.token"
credentials = ["billing-*"]

[callers.app]
token_file = "app.token"
manage_credentials = true

[credentials.billing-key]
provider = "acme"
type = "api_key"
api_key = { env = "ACME_KEY" }

[credentials.mounted]
provider = "acme"
type = "api_key"
api_key = { file = "mount/key" }

[credentials.shared]
provider = "acme"
type = "api_key"
api_key = { env = "ACME_KEY" }

[credentials.bobs]
provider = "acme"
type = "host_scoped"
host = "example.com"
headers = { X-Key = { env = "ACME_KEY" } }
owner = "bob"
allowed_blocks = ["Take"]

[credentials.old]
provider = "acme"
type = "api_key"
api_key = { env = "ACME_KEY" }
expires_at = 1000
"""
VARIABLES = {"ACME_KEY": "\ufefffrom-a-variable\r\n", "ACME_REGION": "eu"}
BILLING = [("authorization", "Bearer " + "billing" * 5)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    (folder / "blockhost.toml").write_text(CONFIG)
    (folder / "billing.token").write_text("billing" * 5)
    (folder / "app.token").write_text("app" * 12)
    swap_data_link(folder / "mount", {"key": b"the-first-key\n"})
    return folder


@pytest.fixture(scope="module")
def vault(folder):
    vault = Vault(folder)
    vault.set("shared", "the-shared-secret")
    vault.set("alices", "secret-of-alice", "api_key", "--owner", "alice")
    return vault


@pytest.fixture(scope="module")
def host(folder, vault):
    flags = ["--config", folder / "blockhost.toml", "--pass-env", "ACME_*,ACME_KEY", "--workers", 1]
    with Host(*BLOCKS, *vault.flags, *flags, "--log-level", "debug", env=VARIABLES) as started:
        started.stub = WithToken(started.stub, "app" * 12)
        yield started


def listed(host, metadata=None, **fields):
    response = host.stub.ListCredentials(pb.ListCredentialsRequest(**fields), metadata=metadata)
    return {each.id: each.owner for each in response.credentials}


# Variables and files.


def test_a_variable_is_a_credential_and_stays_away_from_blocks(host):
    assert take(host, "billing-key") == "from-a-variable"
    assert [name for name in host.run("Variables").values if "ACME" in name] == ["ACME_REGION"]


def test_a_replaced_file_is_taken_up_and_a_broken_one_is_not(host, folder):
    assert take(host, "mounted") == "the-first-key"
    swap_data_link(folder / "mount", {"key": "\ufeffthe é key\r\n".encode()})
    wait_for(lambda: take(host, "mounted") == "the é key")
    swap_data_link(folder / "mount", {"key": b""})
    wait_for(lambda: "keeping the last good value" in host.log())
    assert take(host, "mounted") == "the é key"
    swap_data_link(folder / "mount", {"key": b"the-repaired-key"})
    wait_for(lambda: take(host, "mounted") == "the-repaired-key")


def test_the_vault_file_wins(host):
    assert take(host, "shared") == "the-shared-secret"
    assert any('also has credential "shared"' in line["message"] for line in host.log_lines())


def test_a_configured_credential_has_the_usual_rules(host):
    assert take(host, "bobs", "bob") == "from-a-variable"
    assert take(host, "bobs", "alice") == "CREDENTIAL_REJECTED"
    assert take(host, "bobs", "bob", "TakeInTurn") == "CREDENTIAL_REJECTED"
    assert take(host, "old") == "CREDENTIAL_EXPIRED"


def test_a_configured_credential_cannot_be_written(host):
    put = pb.PutCredentialRequest(
        id="old", provider="acme", type="api_key", fields_json='{"api_key": "another"}'
    )
    calls = [
        (host.stub.PutCredential, put),
        (host.stub.DeleteCredential, pb.DeleteCredentialRequest(id="old")),
    ]
    for call, request in calls:
        with pytest.raises(grpc.RpcError, match="comes from the configuration file") as caught:
            call(request)
        assert caught.value.code() is grpc.StatusCode.FAILED_PRECONDITION


@pytest.mark.parametrize("block", ["Take", "TakeInTurn"])
def test_a_new_vault_entry_serves_the_next_batch(host, vault, block):
    def run():
        call = batches.start(host, block, [{}] * 3, credentials={"credentials": "new"})
        return [result.code for result in batches.results(call)]

    assert run() == ["CREDENTIAL_NOT_FOUND"] * 3
    vault.set("new", "a-new-secret")
    assert run() == ["DONE"] * 3
    host.stub.DeleteCredential(pb.DeleteCredentialRequest(id="new"))


# Owners and callers.


def test_a_remembered_decision_does_not_cross_users(host):
    users = ["alice", "bob", "", "Alice", "alice"]
    expected = ["secret-of-alice", *["CREDENTIAL_REJECTED"] * 3, "secret-of-alice"]
    assert [take(host, "alices", user) for user in users] == expected
    in_input = host.run("Take", {"credentials": {"id": "alices"}}, context={"user_id": "bob"})
    assert in_input.code == "CREDENTIAL_REJECTED"


def test_another_user_learns_neither_the_owner_nor_the_kind(host):
    fitting, unfitting = (attempt(host, "alices", "bob", block) for block in ("Take", "Scoped"))
    assert fitting.error.message.replace("Take", "Scoped") == unfitting.error.message
    assert "alice" not in fitting.error.message.replace("alices", "")
    (line,) = audit_of(host, fitting)
    assert (line["event"], line["user_id"], line["caller"]) == ("credential_refused", "bob", "app")


def test_a_caller_is_kept_to_its_credentials(host):
    assert take(host, "shared") == "the-shared-secret"
    known, unknown = (attempt(host, id, metadata=BILLING) for id in ("shared", "absent"))
    assert (known.code, unknown.code) == ("CREDENTIAL_REJECTED",) * 2
    assert known.error.message.replace("shared", "absent") == unknown.error.message
    in_input = host.run("Take", {"credentials": {"id": "shared"}}, metadata=BILLING)
    assert in_input.code == "CREDENTIAL_REJECTED"
    (line,) = audit_of(host, attempt(host, "billing-key", metadata=BILLING))
    assert (line["event"], line["caller"]) == ("credential_used", "billing")


def test_an_inline_credential_opens_no_stored_one(host):
    def run(other):
        named = {"other_credentials": other}
        return host.run("TakeTwo", credentials=named, metadata=BILLING, **inline(KEY))

    assert [each[::-1] for each in run("billing-key").values] == [KEY["api_key"], "from-a-variable"]
    assert run("shared").code == "CREDENTIAL_REJECTED"
    assert run(host.run("Take", **inline(KEY)).values[1]).code == "CREDENTIAL_REJECTED"


def test_listings_follow_the_caller_and_the_user(host):
    unowned = dict.fromkeys(["billing-key", "mounted", "old", "shared"], "")
    assert listed(host) == unowned | {"alices": "alice", "bobs": "bob"}
    assert listed(host, user_id="alice") == unowned | {"alices": "alice"}
    assert listed(host, BILLING) == {"billing-key": ""}


# Inline credentials.


def test_an_inline_credential_has_an_id_of_its_own(host):
    results = [
        host.run(block, **inline(document))
        for block, document in [
            ("Take", KEY),
            ("TakeInTurn", KEY | {"title": "Another title"}),
            ("Take", key_document("another-secret")),
        ]
    ]
    secrets, ids = zip(*(result.values for result in results), strict=True)
    assert [each[::-1] for each in secrets] == [*["an-inline-secret"] * 2, "another-secret"]
    assert ids[0] == ids[1] != ids[2] and ids[0].startswith("inline:")
    (line,) = audit_of(host, results[0])
    assert (line["event"], line["credential"]) == ("credential_used", ids[0])
    # Nothing is kept for a later run.
    assert host.run("Take").code == "INVALID_INPUT"
    assert host.run("Take", credentials={"credentials": ids[0]}).code == "CREDENTIAL_NOT_FOUND"


def test_the_manuals_example_sends_an_inline_credential(host):
    with Client(host.address, token="app" * 12) as client:
        (example,) = fenced("docs/credentials.md", "python")
        result = eval(example, {"client": client, "token": "a-users-token"})
    assert result.outputs[0].value[::-1] == "a-users-token"


def test_every_item_of_a_batch_gets_an_inline_credential(host):
    results = batches.results(batches.start(host, "Take", [{}] * 3, **inline(KEY)))
    assert [result.values[0][::-1] for result in results] == ["an-inline-secret"] * 3


def test_an_inline_credential_must_fit_the_block(host):
    token = {"provider": "acme", "type": "oauth2", "access_token": "a-long-token"}
    assert host.run("Scoped", **inline(token | {"scopes": ["read", "write"]})).code == "DONE"
    for document in (token, KEY):
        result = host.run("Scoped", **inline(document))
        assert result.code == "CREDENTIAL_REJECTED"
        assert [line["event"] for line in audit_of(host, result)] == ["credential_refused"]


def test_an_inline_token_is_never_refreshed(host, issuer):
    def run(seconds_left):
        fields = issuer.credential(seconds_left)
        return host.run("Take", **inline({"provider": "acme", "type": "oauth2", **fields}))

    assert run(200).values[0][::-1] == "access-token-0"
    assert run(-1).code == "CREDENTIAL_EXPIRED"
    assert issuer.requests == []


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ("sk-SECRET", "is not JSON"),
        ('"sk-SECRET"', "is not a JSON object"),
        ('{"api_key": "sk-SECRET\\ud800"}', "a lone surrogate"),
        ("[" * 30_000, "inline credential is wrong"),
        ({"type": "api_key", "api_key": "sk-SECRET"}, 'no "provider"'),
        (KEY | {"type": ["sk-SECRET"]}, "type must be one of"),
        (KEY | {"apikey": "sk-SECRET"}, 'did you mean "api_key"'),
        (KEY | {"sk-SECRET-1": 1}, "unknown field"),
        (KEY | {"id": "shared"}, 'only a stored credential has "id"'),
        (KEY | {"api_key": {"env": "SECRET"}}, "must be a string"),
    ],
    ids=range(10),
)
def test_an_inline_mistake_is_named_and_not_quoted(host, document, words):
    result = host.run("Take", **inline(document))
    assert result.code == "INVALID_INPUT"
    assert words in result.error.message and "SECRET" not in str(result.error)
    assert result.error.violations[0].path == "/credentials"


def test_an_inline_credential_needs_a_field_that_has_no_other_credential(host):
    results = [
        host.run("Variables", **inline(KEY)),
        host.run("Take", **inline(KEY, "credentails")),
        host.run("Take", credentials={"credentials": "shared"}, **inline(KEY)),
        host.run("Take", {"credentials": {"id": "shared"}}, **inline(KEY)),
    ]
    assert [result.code for result in results] == ["INVALID_INPUT"] * 4


def test_a_large_inline_credential_is_refused(host):
    with pytest.raises(grpc.RpcError, match="larger than 65536 bytes") as caught:
        host.run("Take", **inline(key_document("é" * 33_000)))
    assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT


# The command line.


def test_run_takes_configured_and_inline_credentials(folder, tmp_path):
    (tmp_path / "key.json").write_text(json.dumps(KEY) + "\r\n", encoding="utf-8-sig")
    done = cli(
        *("run", "TakeTwo", "--blocks", BLOCKS[0], "--config", folder / "blockhost.toml"),
        *("--inline-credential", f"credentials=@{tmp_path}/key.json"),
        *("--credential", "other_credentials=billing-key"),
        env=VARIABLES,
    )
    secrets = [json.loads(line.removeprefix("value: ")) for line in done.stdout.splitlines()]
    assert [each[::-1] for each in secrets] == [KEY["api_key"], "from-a-variable"], done.stderr


def test_the_variable_of_an_inline_credential_is_not_passed_on(monkeypatch):
    monkeypatch.setenv("ACME_INLINE", json.dumps(KEY))
    assert take_inline_credentials(["credentials=env:ACME_INLINE"]) == {"credentials": KEY}
    assert "ACME_INLINE" not in os.environ


@pytest.mark.parametrize(
    "argument",
    ['credentials={"api_key": "SECRET"}', "SECRET", "a=env:sk-SECRET", "a=env:ACME_BARE"],
)
def test_a_secret_on_the_command_line_is_refused_and_not_repeated(argument, monkeypatch):
    monkeypatch.setenv("ACME_BARE", "SECRET")
    with pytest.raises(ConfigError) as caught:
        take_inline_credentials([argument])
    assert "SECRET" not in caught.value.explanation
