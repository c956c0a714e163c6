"""The base class for a provider's OAuth2 flow. The host refreshes vault tokens by itself."""

import time
from abc import ABC, abstractmethod
from typing import ClassVar

from blockhost.sdk.credentials import OAuth2Credentials

_REFRESH_MARGIN_SECONDS = 300


class BaseOAuthHandler(ABC):
    PROVIDER_NAME: ClassVar[str]
    DEFAULT_SCOPES: ClassVar[list[str]] = []

    @abstractmethod
    def __init__(self, client_id: str, client_secret: str, redirect_uri: str) -> None:
        """Stores the OAuth client's identity."""

    @abstractmethod
    def get_login_url(self, scopes: list[str], state: str, code_challenge: str | None) -> str:
        """Returns the URL at which the user grants access."""

    @abstractmethod
    async def exchange_code_for_tokens(
        self, code: str, scopes: list[str], code_verifier: str | None
    ) -> OAuth2Credentials:
        """Redeems the code that the user came back with."""

    @abstractmethod
    async def _refresh_tokens(self, credentials: OAuth2Credentials) -> OAuth2Credentials:
        """Asks the issuer for a new access token."""

    @abstractmethod
    async def revoke_tokens(self, credentials: OAuth2Credentials) -> bool:
        """Revokes the tokens. Returns False if the issuer cannot do that."""

    async def refresh_tokens(self, credentials: OAuth2Credentials) -> OAuth2Credentials:
        if credentials.provider != self.PROVIDER_NAME:
            raise ValueError(
                f"{type(self).__name__} cannot refresh a credential for {credentials.provider}"
            )
        return await self._refresh_tokens(credentials)

    async def get_access_token(self, credentials: OAuth2Credentials) -> str:
        """Returns an access token that stays valid for at least a few minutes."""
        if self.needs_refresh(credentials):
            credentials = await self.refresh_tokens(credentials)
        return credentials.access_token.get_secret_value()

    def needs_refresh(self, credentials: OAuth2Credentials) -> bool:
        expiry = credentials.access_token_expires_at
        return expiry is not None and expiry < time.time() + _REFRESH_MARGIN_SECONDS

    def handle_default_scopes(self, scopes: list[str]) -> list[str]:
        return scopes or list(self.DEFAULT_SCOPES)
