"""Where the configuration file says that secrets are, as plain data. Every path is absolute."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec import Struct


class SecretSource(Struct, frozen=True):
    """A variable or a file that holds one value. Exactly one of the two is set."""

    env: str = ""
    file: str = ""


class CredentialSpec(Struct, frozen=True):
    id: str
    document: Mapping[str, Any]
    """The keys of its table. A field or a header may be a SecretSource instead of a value."""

    def sources(self) -> Iterator[SecretSource]:
        values = (*self.document.values(), *self.document.get("headers", {}).values())
        return (value for value in values if isinstance(value, SecretSource))

    def filled(self, read: Callable[[SecretSource], str]) -> dict[str, Any]:
        """Returns the document with a value in the place of each source."""

        def fill(values: Mapping[str, Any]) -> dict[str, Any]:
            return {k: read(v) if isinstance(v, SecretSource) else v for k, v in values.items()}

        document = fill(self.document)
        if "headers" in document:
            document["headers"] = fill(document["headers"])
        return document


class LoginSpec(Struct, frozen=True):
    """How the host proves to HashiCorp Vault who it is."""

    method: str
    """One of "token", "approle" and "kubernetes"."""
    secret: SecretSource
    """The token, the AppRole's secret id or the service account's token."""
    role: str | SecretSource = ""
    mount: str = ""


class HashiCorpSpec(Struct, frozen=True):
    name: str
    address: str
    mount: str
    prefix: str
    """Empty, or a path that ends in a slash."""
    login: LoginSpec
    namespace: str
    ca_file: str
    cache_seconds: float

    def sources(self) -> Iterator[SecretSource]:
        values = (self.login.secret, self.login.role)
        return (value for value in values if isinstance(value, SecretSource))
