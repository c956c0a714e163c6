"""The tables `[credentials]` and `[stores]`, and the secrets that they point to."""

import os

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from blockhost._errors import ConfigError, UserError
from blockhost.cli.parameters import block_environment, read_config
from blockhost.secrets.combined import CombinedStore
from blockhost.secrets.errors import CredentialAbsent, CredentialUnavailable
from blockhost.secrets.hashicorp import cache
from blockhost.secrets.hashicorp.connection import url_of
from blockhost.secrets.hashicorp.paths import is_plain_path
from tests.support.pages import fenced
from tests.vault.kit import api_key

KEY = '[credentials.k]\nprovider = "acme"\ntype = "api_key"\n'
FROM_FILE = KEY + 'api_key = { file = "key" }\n'
STORE = '[stores.corp]\nkind = "hashicorp"\naddress = "https://127.0.0.1"\n'
WITH_TOKEN = STORE + 'token_file = "token"\n'


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "blockhost.toml").write_text(text)
        return read_config(tmp_path / "blockhost.toml")

    return read


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (KEY + 'api_key = "sk-SECRET"', "credentials.k.api_key must say where the secret is"),
        (KEY + 'api_key = { env = "sk-SECRET" }', "is not the name of a variable"),
        (KEY + 'api_key = { env = "A", file = "b" }', "needs either env or file"),
        (KEY + 'api_key = { fiel = "b" }', 'the nearest known key is "file"'),
        (KEY + 'apikey = "sk-SECRET"', 'the nearest known key is "api_key"'),
        (KEY, 'has no "api_key"'),
        (FROM_FILE + "expires_at = 2030-01-01", "Unix seconds"),
        (FROM_FILE + 'owner = ""', "the owner must be text"),
        (FROM_FILE + "allowed_blocks = []", "to allow every block, leave it out"),
        (FROM_FILE.replace('"api_key"', '"key"'), "is not a type of credential"),
        (
            KEY.replace("api_key", "host_scoped") + 'headers = { A = "SECRET" }',
            "headers.A must say",
        ),
        (KEY.replace("api_key", "oauth2") + 'client_secret = "SECRET"', "could not save"),
        (STORE, "exactly one of token_file, approle and kubernetes"),
        (STORE + 'token = "SECRET"', "use token_file"),
        (STORE + 'approle = { role_id = "r", secret_id = "SECRET" }', "secret_id must say where"),
        (STORE + 'kubernetes = { token_file = "t" }', "kubernetes.role is missing"),
        (WITH_TOKEN + 'prefix = "a/../b"', "is not a plain path"),
        (WITH_TOKEN + "cache_seconds = nan", "between 0 and 300"),
        (WITH_TOKEN.replace("hashicorp", "aws"), 'must be "hashicorp"'),
        (WITH_TOKEN.replace("corp]", "inline]"), "has the name of inline credentials"),
        (WITH_TOKEN.replace("corp]", '"a:b"]'), "cannot be the name of a store"),
        (WITH_TOKEN.replace("https://", ""), "is not the URL of a server"),
        (WITH_TOKEN.replace("//", "//me:SECRET@"), "is not the URL of a server"),
        (WITH_TOKEN.replace("https://127.0.0.1", "http://vault.example"), "unencrypted"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_and_no_value_is_quoted(read, text, words):
    with pytest.raises(ConfigError) as caught:
        read(text)
    assert words in caught.value.explanation and "SECRET" not in caught.value.explanation


def test_the_examples_of_the_manual(read, tmp_path, monkeypatch):
    file = read("".join(fenced("docs/credentials.md", "toml")))
    assert (file.stores["corp"].mount, file.stores["corp"].prefix) == ("secret", "blockhost/")
    monkeypatch.setenv("OPENAI_API_KEY", "one")
    monkeypatch.setenv("CRM_AUTHORIZATION", "Bearer two")
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/smtp").write_text("three\n")
    assert {id: entry.fields for id, entry in CombinedStore(None, file).entries.items()} == {
        "openai": {"api_key": "one"},
        "crm": {"host": "crm.example.com", "headers": {"Authorization": "Bearer two"}},
        "smtp": {"username": "mailer", "password": "three"},
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "\n", "\r\n", "\r", "\n  \n"])
def test_a_file_as_people_save_it(read, tmp_path, encoding, ending):
    (tmp_path / "key").write_bytes(f" pass\nwörd {ending}".encode(encoding))
    assert CombinedStore(None, read(FROM_FILE)).entries["k"].fields == {"api_key": " pass\nwörd "}


def test_a_secret_that_cannot_be_read_stops_the_start(read, tmp_path, monkeypatch):
    def problem(text):
        with pytest.raises(ConfigError) as caught:
            CombinedStore(None, read(text))
        return caught.value.message

    assert 'credential "k"' in problem(FROM_FILE) and "No such file" in problem(FROM_FILE)
    os.mkfifo(tmp_path / "key")
    assert "not a regular file" in problem(FROM_FILE)
    from_variable = KEY + 'api_key = { env = "ACME_KEY" }'
    assert "ACME_KEY is not set" in problem(from_variable)
    approle = STORE + 'approle = { role_id = "r", secret_id = { env = "ACME_KEY" } }'
    assert problem(approle) == 'store "corp": the variable ACME_KEY is not set'
    monkeypatch.setenv("ACME_KEY", "\udcff")
    assert "ACME_KEY is not text" in problem(from_variable)
    assert "has no certificate" in problem(WITH_TOKEN + 'ca_file = "blockhost.toml"')


def test_the_variables_of_a_login_stay_away_from_blocks(read, monkeypatch):
    for name in ("ACME_ROLE", "ACME_SECRET", "ACME_OTHER"):
        monkeypatch.setenv(name, "x")
    login = 'approle = { role_id = { env = "ACME_ROLE" }, secret_id = { env = "ACME_SECRET" } }'
    variables = block_environment(["*"], (), (), read(STORE + login))
    assert [name for name in variables if "ACME" in name] == ["ACME_OTHER"]


async def test_an_id_that_no_source_can_have(read):
    store = CombinedStore(None, read(WITH_TOKEN))
    with pytest.raises(CredentialAbsent, match="the host has no vault"):
        await store.find("other:key")
    with pytest.raises(UserError) as caught:
        await store.put(api_key("key"))
    assert 'begin the id with "corp:"' in caught.value.hint


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (307, "a redirect"),
        (200, "KV version 2 mount"),
        (404, "KV version 2 mount"),
        (502, "HTTP 502"),
    ],
)
async def test_a_server_that_is_no_vault(read, tmp_path, status, words):
    """It also shows that the namespace is sent, which only the paid edition of Vault reads."""
    seen = []

    async def answer(request):
        headers = request.headers
        seen.append((request.path, headers["X-Vault-Namespace"], headers["X-Vault-Token"]))
        return web.Response(status=status, text="<html>", headers={"Location": "/elsewhere"})

    (tmp_path / "token").write_text("a-token\n")
    async with RawTestServer(answer, host="127.0.0.1") as server:
        table = WITH_TOKEN.replace("https://127.0.0.1", f"http://127.0.0.1:{server.port}/")
        store = CombinedStore(None, read(table + 'namespace = "admin/team/"\nprefix = "p"'))
        with pytest.raises(CredentialUnavailable, match=words):
            await store.find("corp:key")
        await store.close()
    assert seen == [("/v1/secret/data/p/key", "admin/team", "a-token")]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"a/./\\%?#;é |@\n\0", "..", "%2e", "%2f"]), max_size=6))
def test_a_plain_path_reaches_the_server_as_it_is(parts):
    if is_plain_path(path := "".join(parts)):
        url = URL(url_of("https://127.0.0.1", f"secret/data/prefix/{path}"))
        assert url.parts == ("/", "v1", "secret", "data", "prefix", *path.split("/"))
        assert not (url.query_string or url.fragment)


def test_the_cache_is_bounded_in_time_and_size(monkeypatch):
    now = 0
    monkeypatch.setattr(cache, "monotonic", lambda: now)
    monkeypatch.setattr(cache, "MAX_IDS", 3)
    remembered = cache.Cache(5)
    remembered.set("a", api_key("a"))
    now, before = 4, remembered.entries
    remembered.set("b", api_key("b"))
    assert remembered.entries is before and list(before) == ["a", "b"]
    now = 5
    assert remembered.entries is not before and list(remembered.entries) == ["b"]
    for name in "cde":
        remembered.set(name, CredentialAbsent())
    assert not remembered.entries and remembered.get("b") is None and remembered.get("c")
