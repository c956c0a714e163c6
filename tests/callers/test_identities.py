"""The tables `[callers.NAME]`, and whom a token or a certificate identifies."""

import asyncio
import codecs
import ssl

import pytest

from blockhost._errors import ConfigError
from blockhost.cli.config.file import read
from blockhost.cli.serve import _resolved, serve
from blockhost.host.identities import Identities, Proof
from blockhost.model.callers import ANYONE, Caller
from blockhost.server.config import Config
from tests.support.certificates import write_certificate

TWO = '[callers.a]\ntoken_file = "a"\n[callers.b]\ntoken_file = "b"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, token_file=None):
        (tmp_path / "host.toml").write_text(text)
        return Identities(token_file, read(tmp_path / "host.toml").callers.values())

    for name in "ab":
        (tmp_path / name).write_text(f"token-{name}\n")
    return load


def holder(identities, token):
    return identities.identify(Proof(f"Bearer {token}"))


def test_a_caller_has_every_right_but_one_by_default(load):
    assert holder(load(TWO), "token-a") == Caller("a", None, None, True, False)
    rights = 'blocks = []\ncredentials = ["x*"]\napprove = false\nmanage_credentials = true'
    assert holder(load(TWO + rights), "token-b") == Caller("b", (), ("x*",), False, True)
    assert holder(load(""), "anything") is ANYONE


def test_a_pattern_never_matches_an_id():
    caller = Caller("a", blocks=("e*", "0123"))
    assert caller.may_use_block("echo", "f0") and caller.may_use_block("Other", "0123")
    assert not caller.may_use_block("Other", "e5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[callers.a]", "needs either token_file or certificate"),
        (TWO + 'certificate = "x"', "needs either token_file or certificate"),
        (TWO + 'token = "hunter2"', 'the nearest known key is "token_file"'),
        (TWO + 'blocks = "Send*"', "callers.b.blocks must be a list"),
        (TWO + 'approve = "false"', "must be true or false"),
        ('[callers.""]\ntoken_file = "a"', "cannot be the name of a caller"),
        ('[callers.a]\ntoken_file = "missing"', "cannot read token file"),
        (TWO.replace('"b"', '"a"'), r'\(caller "a"\) and .*\(caller "b"\) hold the same token'),
        (TWO.replace("token_file", "certificate").replace('"b"', '"a"'), "the same certificate"),
    ],
)
def test_mistakes_stop_the_start(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)


def test_a_token_that_gets_into_two_files_identifies_nobody(load, tmp_path, caplog):
    with pytest.raises(ConfigError, match="--token-file"):
        load(TWO, tmp_path / "a")
    identities = load(TWO)
    (tmp_path / "b").write_bytes(codecs.BOM_UTF8 + b"token-b\r\ntoken-a\r\n")
    identities.reload()
    assert "in two of the host's token files" in holder(identities, "token-a").message
    assert "hold the same token" in caplog.text and "token-a" not in caplog.text
    assert holder(identities, "token-b").name == "b"
    (tmp_path / "a").write_text("token-c")
    identities.reload()
    assert holder(identities, "token-a").name == "b"


@pytest.mark.parametrize(("b", "cause"), [("token-b", "wrong"), ("token-a", "another caller")])
async def test_a_revoked_token_is_noticed(load, tmp_path, monkeypatch, b, cause):
    monkeypatch.setattr("blockhost.host.identities._RECHECK_SECONDS", 0)
    identities, proof = load(TWO), Proof("Bearer token-a")
    watch = asyncio.create_task(identities.revoked(proof, identities.identify(proof)))
    for tokens in ("token-a\nnew", "new"):
        for _ in range(5):
            await asyncio.sleep(0)
        assert not watch.done()
        (tmp_path / "a").write_text(tokens)
        identities.reload()
    (tmp_path / "b").write_text(b)
    identities.reload()
    assert cause in (await watch).message


def test_the_names_of_a_certificate(load, tmp_path):
    write_certificate(tmp_path, "common", host="alternative")
    pem = (tmp_path / "common.pem").read_text()

    def identify(certificate, *names):
        tables = "".join(f'[callers.c{n}]\ncertificate = "{x}"\n' for n, x in enumerate(names))
        return load(tables).identify(Proof("", certificate))

    for certificate in (pem.encode(), ssl.PEM_cert_to_DER_cert(pem)):
        assert identify(certificate, "common", "other").name == "c0"
        assert identify(certificate, "other", "alternative").name == "c1"
        assert "several callers" in identify(certificate, "common", "alternative").message
        assert "no name" in identify(certificate, "comm", "*").message
    assert "no name" in identify(b"not a certificate", "common").message


def test_a_host_with_callers_may_listen_beyond_loopback(load, tmp_path):
    def check():
        args = ["--listen=0.0.0.0:0", f"--config={tmp_path}/host.toml"]
        flags = _resolved(serve.make_context("serve", args).params)
        return Config(**{name: flags[name] for name in flags.keys() & Config.__dataclass_fields__})

    load(TWO)
    assert check().authenticates
    load("")
    with pytest.raises(ConfigError, match="anyone who can reach"):
        check()
