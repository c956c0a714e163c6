"""A provider: a service that blocks use, with its kinds of credential and its base costs."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from blockhost.sdk.costs import BlockCost
from blockhost.sdk.credentials import (
    Credentials,
    CredentialsField,
    CredentialsType,
    parse_credentials,
)


@dataclass
class OAuthConfig:
    oauth_handler: type[Any]
    scopes: list[str] | None
    client_id_env_var: str
    client_secret_env_var: str


@dataclass(eq=False)
class Provider:
    """A service. `ProviderBuilder` makes one."""

    name: str
    description: str | None = None
    oauth_config: OAuthConfig | None = None
    webhook_manager: type[Any] | None = None
    default_credentials: list[Credentials] = field(default_factory=list)
    base_costs: list[BlockCost] = field(default_factory=list)
    supported_auth_types: set[CredentialsType] = field(default_factory=set)
    api_client_factory: Callable[[Any], Any] | None = None
    error_handler: Callable[[Exception], str] | None = None
    config: dict[str, Any] = field(default_factory=dict, repr=False)
    test_credentials_id: str = field(default_factory=lambda: str(uuid.uuid4()), repr=False)

    def credentials_field(self, **kwargs: Any) -> Any:
        """Returns a `CredentialsField` for this provider and the types that it supports."""
        kwargs.setdefault("description", f"{self.name.title()} credentials")
        kwargs["json_schema_extra"] = {
            "credentials_provider": [self.name],
            "credentials_types": sorted(self.supported_auth_types),
            **(kwargs.get("json_schema_extra") or {}),
        }
        return CredentialsField(**kwargs)

    def get_test_credentials(self) -> Credentials:
        """Returns a made-up credential for fixtures."""
        mock = f"mock-{self.name}"
        fields: dict[str, Any]
        if "user_password" in self.supported_auth_types:
            fields = {"type": "user_password", "username": f"{mock}-username"}
            fields["password"] = f"{mock}-password"
        elif "oauth2" in self.supported_auth_types:
            fields = {"type": "oauth2", "username": f"{mock}-username", "scopes": [f"{mock}-scope"]}
            fields["access_token"] = f"{mock}-access-token"
            fields["refresh_token"] = f"{mock}-refresh-token"
        else:
            fields = {"type": "api_key", "api_key": f"{mock}-api-key"}
        title = f"Mock {self.name.title()} credentials"
        return parse_credentials(
            {"id": self.test_credentials_id, "provider": self.name, "title": title, **fields}
        )

    def get_api(self, credentials: Credentials) -> Any:
        if self.api_client_factory is None:
            raise NotImplementedError(f"{self.name} has no API client: use with_api_client")
        return self.api_client_factory(credentials)

    def handle_error(self, error: Exception) -> str:
        return self.error_handler(error) if self.error_handler else str(error)

    def get_config(self, key: str, default: Any = None) -> Any:
        return self.config.get(key, default)
