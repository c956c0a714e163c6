"""Describes a service once, for all the blocks that use it."""

import os
from collections.abc import Callable
from typing import Any, Self

from pydantic import SecretStr

from blockhost.sdk.costs import BlockCost, BlockCostType
from blockhost.sdk.credentials import (
    APIKeyCredentials,
    CredentialsType,
    UserPasswordCredentials,
)
from blockhost.sdk.provider_names import ProviderName
from blockhost.sdk.providers.provider import OAuthConfig, Provider
from blockhost.sdk.providers.registry import AutoRegistry
from blockhost.sdk.settings import Secrets, enabled_providers


class ProviderBuilder:
    """Builds a `Provider`, as in `ProviderBuilder("acme").with_api_key("KEY", "Title").build()`."""

    def __init__(self, name: str) -> None:
        self.name = str(name)
        self._provider = Provider(self.name)

    def with_api_key(self, env_var_name: str, title: str) -> Self:
        return self._with_default_key(os.environ.get(env_var_name, ""), title)

    def with_api_key_from_settings(self, settings_attr: str, title: str) -> Self:
        return self._with_default_key(getattr(Secrets(), settings_attr, ""), title)

    def with_managed_api_key(self) -> Self:
        return self.with_supported_auth_types("api_key")

    def with_user_password(self, username_env_var: str, password_env_var: str, title: str) -> Self:
        username, password = os.environ.get(username_env_var), os.environ.get(password_env_var)
        if username and password:
            default = UserPasswordCredentials(
                id=f"{self.name}-default",
                provider=self.name,
                title=title,
                username=SecretStr(username),
                password=SecretStr(password),
            )
            self._provider.default_credentials.append(default)
        return self.with_supported_auth_types("user_password")

    def with_oauth(
        self,
        handler_class: type[Any],
        scopes: list[str] | None = None,
        client_id_env_var: str | None = None,
        client_secret_env_var: str | None = None,
    ) -> Self:
        """Supports OAuth2 if both variables are set, or the operator has enabled the provider."""
        id_variable = client_id_env_var or f"{self.name}_client_id".upper()
        secret_variable = client_secret_env_var or f"{self.name}_client_secret".upper()
        has_client = os.environ.get(id_variable) and os.environ.get(secret_variable)
        if not (has_client or self.name.lower() in enabled_providers()):
            return self
        config = OAuthConfig(handler_class, scopes, id_variable, secret_variable)
        self._provider.oauth_config = config
        return self.with_supported_auth_types("oauth2")

    def with_supported_auth_types(self, *types: CredentialsType) -> Self:
        self._provider.supported_auth_types.update(types)
        return self

    def with_base_cost(self, amount: int, cost_type: BlockCostType, cost_divisor: int = 1) -> Self:
        """Prices the blocks that take this provider's credentials and declare no cost."""
        self._provider.base_costs.append(BlockCost(amount, cost_type, cost_divisor=cost_divisor))
        return self

    def with_webhook_manager(self, manager_class: type[Any]) -> Self:
        self._provider.webhook_manager = manager_class
        return self

    def with_api_client(self, factory: Callable[[Any], Any]) -> Self:
        self._provider.api_client_factory = factory
        return self

    def with_error_handler(self, handler: Callable[[Exception], str]) -> Self:
        self._provider.error_handler = handler
        return self

    def with_description(self, description: str) -> Self:
        self._provider.description = description
        return self

    def with_config(self, **kwargs: Any) -> Self:
        self._provider.config.update(kwargs)
        return self

    def build(self) -> Provider:
        """Registers the provider, in place of any other of its name."""
        provider = self._provider
        handler = provider.oauth_config.oauth_handler if provider.oauth_config else None
        for helper in (handler, provider.webhook_manager):
            if helper is not None and getattr(helper, "PROVIDER_NAME", None) is None:
                helper.PROVIDER_NAME = ProviderName(self.name)
        AutoRegistry.register_provider(provider)
        return provider

    def _with_default_key(self, key: str, title: str) -> Self:
        if key:
            default = APIKeyCredentials(
                id=f"{self.name}-default", provider=self.name, title=title, api_key=SecretStr(key)
            )
            self._provider.default_credentials.append(default)
        return self.with_supported_auth_types("api_key")
