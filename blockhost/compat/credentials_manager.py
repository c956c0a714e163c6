"""`backend.integrations.creds_manager`, for blocks that look for an optional credential."""

from blockhost.sdk.credentials import Credentials


class _Store:
    async def get_creds_by_provider(self, user_id: str, provider: str) -> list[Credentials]:
        """Returns no credentials, because a run gets only those that its caller has named."""
        return []


class IntegrationCredentialsManager:
    store = _Store()
