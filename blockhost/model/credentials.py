"""A credential as a secret store holds it, and the parts of it that others may see."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# The fields of each type that a block may see. The allowed fields are listed, so that a field which
# is added later stays in the front until someone adds it here.
WORKER_FIELDS = {
    "api_key": ("api_key", "expires_at"),
    "oauth2": (
        "access_token",
        "access_token_expires_at",
        "refresh_token",
        "refresh_token_expires_at",
        "scopes",
        "username",
    ),
    "user_password": ("username", "password"),
    "host_scoped": ("host", "headers"),
}
TYPES = tuple(WORKER_FIELDS)
INLINE_PREFIX = "inline:"
"""Begins the id that the host gives to a credential that came with the request."""


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    provider: str
    type: str
    fields: Mapping[str, Any] = field(repr=False, hash=False)
    """The fields that belong to the credential's type, including its secrets."""
    title: str | None = None
    allowed_blocks: tuple[str, ...] = ()
    """The names or ids of the blocks that may use the credential. If empty, any block may."""
    owner: str | None = None
    """If set, the credential serves only runs whose context has this `user_id`."""

    @property
    def scopes(self) -> tuple[str, ...]:
        return tuple(self.fields.get("scopes", ()))

    @property
    def host(self) -> str | None:
        return self.fields.get("host")

    @property
    def expires_at(self) -> int | None:
        """When the API key or access token expires, in Unix seconds."""
        return self.fields.get("access_token_expires_at" if self.type == "oauth2" else "expires_at")

    @property
    def refreshable(self) -> bool:
        return "token_url" in self.fields and "refresh_token" in self.fields

    def serves(self, user_id: str | None) -> bool:
        """Returns whether the owner, if there is one, is this user."""
        return self.owner is None or self.owner == user_id

    def has_expired(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at

    def for_worker(self) -> dict[str, Any]:
        """Returns the fields of the credentials object that a block receives."""
        names = (*WORKER_FIELDS[self.type], "is_managed", "metadata")
        own = {name: self.fields[name] for name in names if name in self.fields}
        return {
            "id": self.id,
            "provider": self.provider,
            "type": self.type,
            "title": self.title,
            **own,
        }

    def describe(self) -> dict[str, Any]:
        """Returns what may be shown to a caller, which includes no secret and no user name."""
        return {
            "id": self.id,
            "provider": self.provider,
            "type": self.type,
            "title": self.title,
            "scopes": list(self.scopes),
            "allowed_blocks": list(self.allowed_blocks),
            "owner": self.owner,
            "host": self.host,
            "expires_at": self.expires_at,
            "refreshable": self.refreshable,
        }
