"""`vault set`, `list`, `remove` and `verify`."""

import json
import re

import pytest

from blockhost.sdk.credentials import parse_credentials
from tests.vault.kit import SAMPLE

OAUTH = {"access_token": "canary", "client_id": "me"}


@pytest.mark.parametrize(
    ("stdin", "flags", "stored"),
    [
        (b"key", (), "key"),
        (b"key\n", (), "key"),
        (b"key\r\n", (), "key"),
        (b" key \n\n", (), " key \n"),
        (b"a\r\nb\r\n", (), "a\r\nb"),
        (b"\xef\xbb\xbfkey\r\n", (), "key"),
        ("kéy\r\n".encode("utf-16"), (), "kéy"),
        (b"12345", (), "12345"),
        (b"{3F2504E0-4F89}", (), "{3F2504E0-4F89}"),
        (b'{"api_key": "key\\n"}\n', (), "key\n"),
        (b"\xef\xbb\xbfkey\r\n", ("--exact",), "\ufeffkey\r\n"),
        (b'{"private_key": "x"}', ("--exact",), '{"private_key": "x"}'),
    ],
)
def test_a_piped_key_loses_one_line_ending(vault, stdin, flags, stored):
    vault.set("a", stdin, "api_key", *flags)

    assert vault.entries()["a"].fields == {"api_key": stored}


@pytest.mark.parametrize("record", json.loads((SAMPLE / "records.json").read_bytes()))
def test_each_type_becomes_a_credentials_object_whose_dump_can_be_stored(vault, record):
    record = {**record, "provider": "acme"}
    record.pop("allowed_blocks", None)
    vault.set("a", record, record["type"])
    credentials = parse_credentials(vault.entries()["a"].for_worker())

    vault.set("a", credentials.model_dump(), record["type"])

    assert (credentials.id, credentials.type) == ("a", record["type"])
    assert parse_credentials(vault.entries()["a"].for_worker()) == credentials


@pytest.mark.parametrize(
    ("kind", "stdin", "words"),
    [
        ("api_key", b"\n", "is empty"),
        ("api_key", b"canary\xff", "not UTF-8"),
        ("api_key", "canary".encode("utf-16-le"), "not UTF-8"),
        pytest.param("api_key", b"canary" * 200_000, "1 MiB", id="huge"),
        ("api_key", b'{"api_key": "canary"', "not JSON"),
        ("api_key", b"{'api_key': 'canary'}", "not JSON"),
        ("api_key", b'{"api_key": "canary", "api_key": "b"}', "repeated key"),
        ("api_key", b'{"api_key": "canary\\ud800"}', "lone surrogate"),
        ("api_key", b'{"api_key": "canary", "expires_at": NaN}', "out of range"),
        ("api_key", {"private_key": "canary"}, "--exact"),
        ("api_key", {"api_key": ["canary"]}, '"api_key" must be a string'),
        ("api_key", {"api_key": "canary", "expires_at": 1_900_000_000_000}, "milliseconds"),
        ("api_key", {"api_key": "canary", "expires_at": "tomorrow"}, "Unix seconds"),
        ("api_key", {"api_key": "canary", "provider": "other"}, "differs from --provider"),
        ("api_key", {"api_key": "x", "sk-canary-1": "x"}, "unknown field"),
        ("api_key", {"api_key": "canary", "title": "a\x1b[2J"}, "printable"),
        ("user_password", b"canary", '{"username"'),
        ("user_password", b'["canary"]', "not a JSON object"),
        ("user_password", {"username": "canary"}, 'no "password"'),
        ("user_password", {"username": "u", "pasword": "canary"}, 'did you mean "password"'),
        ("host_scoped", {"host": "https://example.com/canary"}, "no path"),
        ("host_scoped", {"host": "a.example", "headers": {"A": "canary\r\nB: c"}}, "one-line"),
        ("oauth2", {**OAUTH, "scopes": [1]}, "list of strings"),
        ("oauth2", {**OAUTH, "token_url": "http://example.com/canary"}, "https://"),
        ("oauth2", {**OAUTH, "token_url": "http://127.0.0.1.example.com/"}, "https://"),
        ("oauth2", {**OAUTH, "token_url": "https://u:canary@example.com/"}, "no user name"),
        ("oauth2", {**OAUTH, "token_url": "https://example.com:x/"}, "a URL"),
        ("oauth2", {"access_token": "canary", "token_url": "https://a.example"}, "client_id"),
        ("oauth2", {**OAUTH, "token_endpoint_auth_method": "jwt"}, "client_secret_basic or"),
    ],
)
def test_bad_input_is_explained_without_quoting_it(vault, kind, stdin, words):
    before = vault.path.read_bytes()

    outcome = vault.try_set("a", stdin, kind)

    assert outcome.status == 1
    assert words in outcome.text
    assert "canary" not in outcome.text
    assert vault.path.read_bytes() == before


@pytest.mark.parametrize(
    "host", ["*.example.com", "[::1]:8443", "http://db:8080", "bücher.example"]
)
def test_host_patterns_are_stored_as_given(vault, host):
    vault.set("a", {"host": host}, "host_scoped")

    assert vault.entries()["a"].host == host


def test_a_secret_given_as_an_argument_is_refused_and_not_repeated(vault):
    outcome = vault.try_set("a", "x", "api_key", "canary")

    assert outcome.status == 2
    assert "canary" not in outcome.text
    assert not vault.entries()


def test_replacing_a_secret_keeps_its_limits_until_told_otherwise(vault):
    vault.set("a", "one", "api_key", "--allow-block", "A", "--allow-block", "B", "--title", "T")
    vault.set("a", "two")
    entry = vault.entries()["a"]
    assert (entry.fields["api_key"], entry.allowed_blocks, entry.title) == ("two", ("A", "B"), "T")

    vault.set("a", "two", "api_key", "--allow-block", "C")
    assert vault.entries()["a"].allowed_blocks == ("C",)

    vault.set("a", "two", "api_key", "--allow-any-block", "--title", "")
    assert (vault.entries()["a"].allowed_blocks, vault.entries()["a"].title) == ((), None)


def test_list_shows_no_secret_and_the_file_shows_not_even_an_id(vault):
    vault.set("z-login", {"username": "canary", "password": "canary"}, "user_password")
    vault.set("a-key", {"api_key": "canary", "expires_at": 1}, "api_key", "--title", "[red]x")

    table, listing = vault.cli("list").text, vault.cli("list", "--json")

    assert re.search(r"a-key +acme +api_key +\[red]x +1970-01-01 00:00 UTC \(expired\)", table)
    assert [entry["id"] for entry in listing.json()["credentials"]] == ["a-key", "z-login"]
    assert "canary" not in table + listing.text
    assert b"z-login" not in vault.path.read_bytes()


def test_remove(vault):
    vault.set("openai", "one")
    vault.set("other", "two")

    missed = vault.cli("remove", "openia")
    assert (missed.status, missed.text.splitlines()[1]) == (1, 'did you mean "openai"?')
    assert vault.cli("remove", "openai", "--json").json() == {"removed": "openai"}
    assert list(vault.entries()) == ["other"]


def test_verify_warns_of_what_will_not_work(vault, issuer):
    vault.set("old", {"api_key": "x", "expires_at": 1})
    vault.set("fine", issuer.credential(), "oauth2")
    vault.set("timeless", issuer.credential(access_token_expires_at=None), "oauth2")
    vault.set("doomed", issuer.credential(1000, refresh_token=None), "oauth2")

    result = vault.cli("verify", "--json").json()

    assert result["credentials"] == 4
    assert [text.split('"')[1] for text in result["warnings"]] == ["old", "timeless", "doomed"]


@pytest.mark.parametrize("fault", ["damaged", "newer", "wrong key"])
def test_no_command_overwrites_a_vault_that_it_cannot_read(vault, fault):
    vault.set("a", "one")
    data = vault.path.read_bytes()
    data = {"damaged": data[:-1], "newer": data.replace(b"vault 1", b"vault 3")}.get(fault, data)
    vault.path.write_bytes(data)
    if fault == "wrong key":
        vault.key.write_text("0" * 64)

    commands = (["list"], ["verify"], ["rotate"], ["remove", "a"], ["slot", "list"])
    for outcome in [vault.try_set("b", "two"), *(vault.cli(*command) for command in commands)]:
        assert outcome.status == 1
        assert fault in outcome.text.replace(str(vault.path), "")
    assert vault.cli("init").status == 1
    assert vault.path.read_bytes() == data
