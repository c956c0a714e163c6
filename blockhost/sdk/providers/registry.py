"""The providers that blocks have declared in this process."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from blockhost.sdk.credentials import Credentials
    from blockhost.sdk.providers.provider import Provider

# A block may ask for any name that its caller sends, so only this many are remembered.
_MAX_SOUGHT = 1024


class AutoRegistry:
    """The providers by name. `ProviderBuilder.build` adds to it."""

    _providers: ClassVar[dict[str, "Provider"]] = {}
    _search: ClassVar[Callable[[str], None] | None] = None
    _sought: ClassVar[set[str]] = set()

    @classmethod
    def search_with(cls, search: Callable[[str], None]) -> None:
        """Sets a function that is called once for each provider that is asked for and absent.

        A worker imports only the blocks that it runs, and their provider may be built in another
        file. `search(name)` can import that file.
        """
        cls._search, cls._sought = search, set()

    @classmethod
    def register_provider(cls, provider: "Provider") -> None:
        """Adds a provider, in place of any other of its name."""
        cls._providers[provider.name] = provider

    @classmethod
    def get_provider(cls, name: str) -> "Provider | None":
        if name not in cls._providers and name not in cls._sought and cls._search:
            if len(cls._sought) >= _MAX_SOUGHT:
                cls._sought.clear()
            cls._sought.add(name)
            cls._search(name)
        return cls._providers.get(name)

    @classmethod
    def get_all_provider_names(cls) -> list[str]:
        return list(cls._providers)

    @classmethod
    def get_all_credentials(cls) -> "list[Credentials]":
        """Returns the default credentials that providers found in the environment."""
        return [c for provider in cls._providers.values() for c in provider.default_credentials]

    @classmethod
    def _prices(cls) -> dict[str, str | None]:
        """Returns each provider's base costs as text, and None for one that was sought in vain."""
        known = {name: repr(provider.base_costs) for name, provider in cls._providers.items()}
        return {str(name): known.get(name) for name in (*cls._sought, *known)}

    @classmethod
    def clear(cls) -> None:
        cls._providers.clear()

    @classmethod
    def patch_integrations(cls) -> None:
        """Does nothing. Some blocks call it to update tables that only AutoGPT has."""
