"""Reads the tables `[stores.NAME]`."""

import re
from urllib.parse import urlsplit

from blockhost.cli.config.credentials import source_at
from blockhost.cli.config.table import Table
from blockhost.model.credentials import INLINE_PREFIX
from blockhost.model.host_patterns import is_loopback
from blockhost.model.secret_sources import HashiCorpSpec, LoginSpec, SecretSource
from blockhost.secrets.hashicorp.paths import PATH_RULE, is_plain_path

_LOGINS = ("token_file", "approle", "kubernetes")
_KEYS = ("kind", "address", "mount", "prefix", "namespace", "ca_file", "allow_http")
_CACHE_SECONDS = 5.0
_MAX_CACHE_SECONDS = 300
_SERVICE_ACCOUNT_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


def read_store(table: Table) -> HashiCorpSpec:
    if "token" in table.values:
        raise table.error("token", "would put a secret into this file", "use token_file")
    table.allow_only((*_KEYS, *_LOGINS, "cache_seconds"))
    table.check_name("a store")
    if f"{table.name}:" == INLINE_PREFIX:
        raise table.error(None, "has the name of inline credentials", "choose another name")
    if table.text("kind") != "hashicorp":
        raise table.error("kind", 'must be "hashicorp"')
    seconds = table.get("cache_seconds", float)
    if seconds is not None and not 0 <= seconds <= _MAX_CACHE_SECONDS:
        raise table.error("cache_seconds", f"must be between 0 and {_MAX_CACHE_SECONDS}")
    prefix, ca_file = _path(table, "prefix", ""), table.text("ca_file")
    return HashiCorpSpec(
        name=table.name,
        address=_address(table),
        mount=_path(table, "mount", "secret"),
        prefix=prefix and f"{prefix}/",
        login=_login(table),
        namespace=_path(table, "namespace", ""),
        ca_file=ca_file and table.resolve(ca_file),
        cache_seconds=_CACHE_SECONDS if seconds is None else seconds,
    )


def _address(table: Table) -> str:
    hint = 'write address = "https://vault.example.com:8200"'
    address, allow_http = table.text("address", hint), table.get("allow_http", bool)
    try:
        parts = urlsplit(address)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or re.search(r"[\s\\@?#]", address):
        raise table.error(
            "address", "is not the URL of a server" if address else "is missing", hint
        )
    if parts.scheme == "http" and not (is_loopback(host) or allow_http):
        hint = "use https://, or set allow_http = true if the network encrypts the traffic"
        raise table.error("address", "would send secrets unencrypted", hint)
    return address.rstrip("/").removesuffix("/v1")


def _path(table: Table, key: str, default: str) -> str:
    path = (table.get(key, str) or "").strip("/") or default
    if path and not is_plain_path(path):
        raise table.error(key, "is not a plain path", PATH_RULE)
    return path


def _login(table: Table) -> LoginSpec:
    given = [key for key in _LOGINS if key in table.values]
    if len(given) != 1:
        raise table.error(None, "needs exactly one of token_file, approle and kubernetes")
    (method,) = given
    if method == "token_file":
        return LoginSpec("token", SecretSource(file=table.resolve(table.text(method))))
    inner = table.table(method)
    role: str | SecretSource
    if method == "approle":
        inner.allow_only(("role_id", "secret_id", "mount"))
        is_text = isinstance(inner.values.get("role_id"), str)
        role = inner.text("role_id") if is_text else source_at(inner, "role_id")
        secret = source_at(inner, "secret_id")
    else:
        inner.allow_only(("role", "token_file", "mount"))
        if not (role := inner.text("role")):
            raise inner.error(
                "role", "is missing", "name the role that the server has for the host"
            )
        secret = SecretSource(
            file=table.resolve(inner.text("token_file") or _SERVICE_ACCOUNT_TOKEN)
        )
    return LoginSpec(method, secret, role, _path(inner, "mount", method))
