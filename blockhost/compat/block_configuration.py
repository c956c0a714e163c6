"""`BlockConfiguration`, which `backend.sdk` exports. The host itself never reads one."""

from dataclasses import dataclass, field
from typing import Any

from blockhost.compat.oauth import BaseOAuthHandler
from blockhost.compat.webhooks import BaseWebhooksManager
from blockhost.sdk.costs import BlockCost
from blockhost.sdk.credentials import Credentials


@dataclass
class BlockConfiguration:
    """What a block takes from its provider."""

    provider: str
    costs: list[BlockCost] = field(default_factory=list)
    default_credentials: list[Credentials] = field(default_factory=list)
    webhook_manager: type[BaseWebhooksManager[Any]] | None = None
    oauth_handler: type[BaseOAuthHandler] | None = None
