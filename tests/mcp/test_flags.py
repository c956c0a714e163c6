"""Mistakes in the flags of `blockhost mcp`. None of these opens a port or starts a host."""

import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from blockhost._errors import ConfigError
from blockhost.cli.mcp import mcp
from blockhost.cli.mcp_port import listen_address
from blockhost.mcp.credentials import without_ids
from blockhost.mcp.offer import Offer, parse_bindings
from blockhost.v1 import blockhost_pb2 as pb

BLOCKS = [pb.Block(name="Mail", credential_fields=[pb.CredentialField(name="credentials")])]


def complaint(*args):
    error = CliRunner().invoke(mcp, args).exception
    assert isinstance(error, ConfigError), error
    return f"{error.message}; {error.hint}"


@pytest.mark.parametrize("address", ["0.0.0.0:80", ":80", "[::]:80", "192.0.2.1:80"])
def test_beyond_loopback_a_token_is_needed(address):
    with pytest.raises(ConfigError, match="anyone who can reach"):
        listen_address(address, None)
    assert listen_address(address, Path("tokens")).port == 80


@pytest.mark.parametrize("address", ["127.0.0.1:80", "[::1]:80", "localhost:80"])
def test_on_loopback_it_is_not(address):
    assert listen_address(address, None).port == 80


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("--credential Mail=id", "takes BLOCK.FIELD=ID"),
        ("--credential Mail.credentials=", "takes BLOCK.FIELD=ID"),
        ("--credential A.b=1 --credential A.b=2", "gives A.b two ids"),
        ("--listen 127.0.0.1:0 --token-file t", "use --listen-token-file"),
        ("--listen 127.0.0.1:0 --tls-cert c", "use --listen-tls-cert"),
        ("--listen 127.0.0.1:0 --listen-tls-cert c", "needs a certificate and its key"),
        ("--listen 127.0.0.1:0 --listen-tls-cert c --listen-tls-key k", "cannot read c"),
        ("--listen-tls-key k", "needs an HTTP port"),
        ("--listen 127.0.0.1:0 --cors-origin *", "is not an origin"),
        ("--listen unix:socket", "takes a TCP address"),
        ("--listen-token-file t", "needs an HTTP port"),
        ("--connect unix:socket --vault v", "has its own vault"),
        ("--connect unix:socket blocks", "choose one"),
    ],
)
def test_flags_that_cannot_work_are_refused(args, expected):
    assert expected in complaint(*args.split())


def test_without_the_sdk_the_command_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "blockhost.mcp.tools", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "pip install 'blockhost[mcp]'" in complaint()


@pytest.mark.parametrize(
    ("offer", "expected"),
    [
        (Offer(only=["M*", "mail"]), '--only "mail" matches no block; did you mean "Mail"?'),
        (Offer(approved=["*"]), '--approve: there is no block "*"'),
        (Offer(credentials={"Mial": {"a": "b"}}), 'no block "Mial"; did you mean "Mail"?'),
        (Offer(credentials={"Mail": {"key": "b"}}), 'field "key"; it has credentials'),
    ],
)
def test_a_name_that_the_host_lacks_is_refused(offer, expected):
    with pytest.raises(ConfigError) as raised:
        offer.check(BLOCKS)
    assert expected in f"{raised.value.message}; {raised.value.hint}"


def test_an_id_may_have_any_character():
    assert parse_bindings(["A.b=store:x/y.z=1", "A.c=d"]) == {"A": {"b": "store:x/y.z=1", "c": "d"}}


def test_an_id_is_masked_only_as_a_whole_word():
    text = 'id="acme" at api.acme.com, acme.com or acmes; a+b is acme.'
    assert without_ids(text, ["acme", "a+b"]) == (
        'id="[CREDENTIAL]" at api.acme.com, acme.com or acmes; [CREDENTIAL] is [CREDENTIAL].'
    )
