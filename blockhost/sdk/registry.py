"""The providers that blocks have declared in this process."""

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from blockhost.sdk.credentials import Credentials
    from blockhost.sdk.providers import Provider


class AutoRegistry:
    """Filled by `ProviderBuilder.build`."""

    _providers: ClassVar[dict[str, "Provider"]] = {}

    @classmethod
    def register_provider(cls, provider: "Provider") -> None:
        """Adds a provider, in place of any other of its name."""
        cls._providers[provider.name] = provider

    @classmethod
    def get_provider(cls, name: str) -> "Provider | None":
        return cls._providers.get(name)

    @classmethod
    def get_all_provider_names(cls) -> list[str]:
        return list(cls._providers)

    @classmethod
    def get_all_credentials(cls) -> "list[Credentials]":
        """The default credentials that providers found in the environment."""
        return [c for provider in cls._providers.values() for c in provider.default_credentials]

    @classmethod
    def clear(cls) -> None:
        cls._providers.clear()

    @classmethod
    def patch_integrations(cls) -> None:
        """Some blocks call this to reach AutoGPT's own tables. There are none to update here."""
