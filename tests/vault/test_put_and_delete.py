"""PutCredential and DeleteCredential, through a real host."""

import json

import grpc
import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.host import Host, Result, frames_of, wait_for
from tests.vault.kit import BLOCKS, Vault, bearer, write_callers

CANARY = "canary-51c7e0"
Status = grpc.StatusCode


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    return Vault(tmp_path_factory.mktemp("writes"))


@pytest.fixture(scope="module")
def host(vault):
    config = write_callers(vault.path.parent)
    with Host(BLOCKS, "--workers", 1, "--config", config, *vault.flags) as host:
        yield host
    assert CANARY not in host.log()


def put(host, entry_id, fields=None, caller="admin", **changes):
    text = fields if isinstance(fields, str) else json.dumps(fields or {"api_key": CANARY})
    settings = {"id": entry_id, "provider": "acme", "type": "api_key", "fields_json": text}
    request = pb.PutCredentialRequest(**settings | changes)
    return host.stub.PutCredential(request, metadata=bearer(caller), timeout=120).credential


def delete(host, entry_id, caller="admin"):
    request = pb.DeleteCredentialRequest(id=entry_id)
    host.stub.DeleteCredential(request, metadata=bearer(caller), timeout=120)


def seen(host, entry_id, user=""):
    """Returns the secret that the block got, or else the error's code."""
    call = host.start(
        "Reveal",
        credentials={"credentials": entry_id},
        context={"user_id": user},
        metadata=bearer("admin"),
    )
    result = Result.of(frames_of(call))
    return result.values[0][::-1] if result.done else result.code


def refused(call, *args, **settings):
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **settings)
    assert ("blockhost-accepted", "false") in caught.value.trailing_metadata()
    assert CANARY not in caught.value.details()
    return caught.value.code(), caught.value.details()


def test_each_change_is_on_disk_in_effect_and_audited_when_it_returns(host, vault):
    info = put(host, "life", title="Mine", allowed_blocks=["Reveal"])
    assert info == pb.CredentialInfo(id="life", provider="acme", type="api_key", title="Mine")
    assert vault.entries()["life"].allowed_blocks == ("Reveal",)
    assert seen(host, "life") == CANARY

    put(host, "life", {"api_key": "second"})
    assert seen(host, "life") == "second"
    assert (vault.entries()["life"].title, vault.entries()["life"].allowed_blocks) == (None, ())

    delete(host, "life")
    assert "life" not in vault.entries()
    assert seen(host, "life") == "CREDENTIAL_NOT_FOUND"
    assert refused(delete, host, "life")[0] == Status.NOT_FOUND

    wait_for(lambda: "credential_refused" in host.log())
    lines = [line for line in host.log_lines() if line.get("credential") == "life"]
    assert [(line["event"], line["caller"]) for line in lines if "field" not in line] == [
        ("credential_stored", "admin"),
        ("credential_stored", "admin"),
        ("credential_deleted", "admin"),
    ]


def test_an_owner_is_stored_listed_and_enforced(host):
    assert put(host, "owned", owner="ada").owner == "ada"

    assert seen(host, "owned", "ada") == CANARY
    assert seen(host, "owned", "bob") == seen(host, "owned") == "CREDENTIAL_REJECTED"
    for user, owners in (("ada", ["ada"]), ("bob", [])):
        request = pb.ListCredentialsRequest(user_id=user)
        listed = host.stub.ListCredentials(request, metadata=bearer("admin")).credentials
        assert [info.owner for info in listed if info.id == "owned"] == owners


def test_a_run_right_after_vault_set_finds_the_credential(host, vault):
    for number in range(10):
        assert seen(host, f"new-{number}") == "CREDENTIAL_NOT_FOUND"
        vault.set(f"new-{number}", f"secret-{number}")
        assert seen(host, f"new-{number}") == f"secret-{number}"


def test_a_caller_changes_only_what_its_rights_cover(host, vault):
    put(host, "guarded")
    put(host, "billing-1", caller="billing")
    delete(host, "billing-1", caller="billing")
    before = vault.path.read_bytes()

    for caller in ("reader", "billing"):
        for entry_id in ("guarded", "absent"):
            for call in (put, delete):
                assert refused(call, host, entry_id, caller=caller)[0] == Status.PERMISSION_DENIED
    assert vault.path.read_bytes() == before
    wait_for(lambda: host.log().count("permission_denied") == 8)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"fields": CANARY}, "fields_json is not JSON"),
        ({"fields": f'"{CANARY}"'}, "not a JSON object"),
        ({"fields": f'{{"api_key": "a", "api_key": "{CANARY}"}}'}, "repeated key"),
        ({"fields": '{"api_key": "\\ud800"}'}, "lone surrogate"),
        ({"fields": {"apikey": CANARY}}, 'did you mean "api_key"'),
        ({"fields": {CANARY: "a"}}, "unknown field"),
        ({"fields": {"api_key": [CANARY]}}, "must be a string"),
        ({"fields": {"api_key": "a", "owner": "ada"}}, 'unknown field "owner"'),
        ({"fields": {"api_key": CANARY * 100_000}}, "larger than 1 MiB"),
        ({"fields": '{"api_key": "a", "metadata": ' + '{"a":' * 101 + "1" + "}" * 102}, "levels"),
        ({"type": CANARY}, "must be one of api_key"),
        ({"provider": ""}, "the provider"),
        ({"id": ""}, "the id"),
        ({"id": "two\nlines"}, "the id"),
        ({"owner": " "}, "the owner"),
        ({"allowed_blocks": [""]}, "a block"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_credential_is_refused_without_being_quoted(host, vault, changes, words):
    status, message = refused(put, host, "bad", **changes)

    assert status == Status.INVALID_ARGUMENT
    assert words in message
    assert "bad" not in vault.entries()


def test_a_read_only_or_damaged_vault_is_refused_and_left_alone(host, vault):
    put(host, "kept")
    good = vault.path.read_bytes()
    try:
        vault.path.chmod(0o400)
        for call in (put, delete):
            status, message = refused(call, host, "kept")
            assert (status, "is read-only" in message) == (Status.FAILED_PRECONDITION, True)

        vault.swap_in(good[:-1])
        status, message = refused(put, host, "other")
        assert (status, "is damaged" in message) == (Status.FAILED_PRECONDITION, True)
        assert vault.path.read_bytes() == good[:-1]
        assert seen(host, "kept") == CANARY
    finally:
        vault.swap_in(good)
