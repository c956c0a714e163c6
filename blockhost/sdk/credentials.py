"""The credential objects that `run` receives."""

import base64
import uuid
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, SecretStr

from blockhost.model.host_patterns import host_matches
from blockhost.sdk.credential_fields import (
    CredentialsField,
    CredentialsFieldInfo,
    CredentialsMetaInput,
    CredentialsType,
    is_credentials_field_name,
)

__all__ = [
    "MASK",
    "APIKeyCredentials",
    "Credentials",
    "CredentialsField",
    "CredentialsFieldInfo",
    "CredentialsMetaInput",
    "CredentialsType",
    "HostScopedCredentials",
    "OAuth2Credentials",
    "UserPasswordCredentials",
    "_BaseCredentials",
    "is_credentials_field_name",
    "masking",
    "parse_credentials",
]

MASK = "*" * 10

# Blocks copy credentials with `model_dump()`, so a dump contains the secrets. This is set while an
# output is being encoded, and the secrets are then masked.
masking: ContextVar[bool] = ContextVar("masking", default=False)


def _dump_secret(secret: SecretStr | str) -> str:
    if masking.get():
        return MASK
    return secret.get_secret_value() if isinstance(secret, SecretStr) else secret


_Secret = Annotated[SecretStr, PlainSerializer(_dump_secret)]


class _BaseCredentials(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=True)

    id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    provider: str
    title: str | None = None
    is_managed: bool = False
    metadata: dict[str, Any] = Field(default_factory=dict)


class APIKeyCredentials(_BaseCredentials):
    """A single key. `expires_at` is in Unix seconds."""

    type: Literal["api_key"] = "api_key"
    api_key: _Secret
    expires_at: int | None = None

    def auth_header(self) -> str:
        """Returns the value for an `Authorization` header."""
        key = self.api_key.get_secret_value()
        # Linear refuses a personal key that comes with a scheme.
        return key if self.provider == "linear" else f"Bearer {key}"


class OAuth2Credentials(_BaseCredentials):
    """An access token. Times are in Unix seconds."""

    type: Literal["oauth2"] = "oauth2"
    username: str | None = None
    access_token: _Secret
    access_token_expires_at: int | None = None
    refresh_token: _Secret | None = None
    refresh_token_expires_at: int | None = None
    scopes: list[str]

    def auth_header(self) -> str:
        """Returns the value for an `Authorization` header."""
        return f"Bearer {self.access_token.get_secret_value()}"


class UserPasswordCredentials(_BaseCredentials):
    """A user name and a password."""

    type: Literal["user_password"] = "user_password"
    username: _Secret
    password: _Secret

    def auth_header(self) -> str:
        """Returns the value for an `Authorization` header."""
        pair = f"{self.username.get_secret_value()}:{self.password.get_secret_value()}"
        return f"Basic {base64.b64encode(pair.encode()).decode()}"


class HostScopedCredentials(_BaseCredentials):
    """HTTP headers that may be sent to one host, or to `*.domain`."""

    type: Literal["host_scoped"] = "host_scoped"
    host: str
    headers: dict[str, _Secret] = Field(default_factory=dict)

    def get_headers_dict(self) -> dict[str, str]:
        """Returns the headers with their secret values."""
        return {name: value.get_secret_value() for name, value in self.headers.items()}

    def auth_header(self) -> str:
        """Returns the value of the `Authorization` header, or ""."""
        headers = self.get_headers_dict().items()
        return next((value for name, value in headers if name.lower() == "authorization"), "")

    def matches_url(self, url: str) -> bool:
        """Returns whether the headers may be sent to this URL."""
        return host_matches(self.host, url)


Credentials = Annotated[
    APIKeyCredentials | OAuth2Credentials | UserPasswordCredentials | HostScopedCredentials,
    Field(discriminator="type"),
]

_CLASSES: dict[object, type[Credentials]] = {
    "api_key": APIKeyCredentials,
    "oauth2": OAuth2Credentials,
    "user_password": UserPasswordCredentials,
    "host_scoped": HostScopedCredentials,
}


def parse_credentials(fields: Mapping[str, Any]) -> Credentials:
    """Builds the credential of the type that `fields["type"]` names. No error quotes a field."""
    kind = _CLASSES.get(fields.get("type"))
    if kind is None:
        raise ValueError(f"A credential's type must be one of {', '.join(map(str, _CLASSES))}")
    credentials: Credentials = kind.__pydantic_validator__.validate_python(fields)
    return credentials
