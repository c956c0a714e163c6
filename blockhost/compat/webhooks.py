"""The classes that packages of webhook blocks extend.

The host receives no webhooks: its caller does, and passes the event as the input `payload`.
"""

import uuid
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic

from pydantic import BaseModel, ConfigDict, Field, computed_field
from typing_extensions import TypeVar

from blockhost.compat.settings import Config
from blockhost.sdk.credentials import Credentials
from blockhost.sdk.provider_names import ProviderName

WebhookTypeT = TypeVar("WebhookTypeT", default=str)


class Webhook(BaseModel):
    """One subscription at a provider."""

    model_config = ConfigDict(defer_build=True)

    id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    user_id: str
    provider: ProviderName
    credentials_id: str
    webhook_type: str
    resource: str
    events: list[str]
    config: dict[str, Any] = Field(default_factory=dict)
    secret: str = Field(repr=False)
    provider_webhook_id: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def url(self) -> str:
        """Where the provider should send events, below the setting `platform_base_url`."""
        base = Config().platform_base_url.rstrip("/")
        return f"{base}/api/integrations/{self.provider}/webhooks/{self.id}/ingress"


class BaseWebhooksManager(ABC, Generic[WebhookTypeT]):
    PROVIDER_NAME: ClassVar[ProviderName]
    WebhookType: ClassVar[Any]

    @classmethod
    @abstractmethod
    async def validate_payload(
        cls, webhook: Webhook, request: Any, credentials: Credentials | None
    ) -> tuple[dict[str, Any], str]:
        """Checks that a request is genuine, and returns its body and its event type."""

    @abstractmethod
    async def _register_webhook(
        self,
        credentials: Credentials,
        webhook_type: WebhookTypeT,
        resource: str,
        events: list[str],
        ingress_url: str,
        secret: str,
    ) -> tuple[str, dict[str, Any]]:
        """Subscribes, and returns the provider's id for the subscription and its settings."""

    @abstractmethod
    async def _deregister_webhook(self, webhook: Webhook, credentials: Credentials) -> None:
        """Ends the subscription."""


class ManualWebhookManagerBase(BaseWebhooksManager[WebhookTypeT]):
    """The base for a provider whose webhooks a person sets up by hand, without an API."""

    async def _register_webhook(
        self,
        credentials: Credentials,
        webhook_type: WebhookTypeT,
        resource: str,
        events: list[str],
        ingress_url: str,
        secret: str,
    ) -> tuple[str, dict[str, Any]]:
        return "", {}

    async def _deregister_webhook(self, webhook: Webhook, credentials: Credentials) -> None:
        return None


async def update_webhook(
    webhook_id: str, config: dict[str, Any] | None = None, events: list[str] | None = None
) -> Webhook:
    """Raises NotImplementedError. It exists so that webhook managers can import it."""
    raise NotImplementedError(
        "update_webhook needs the AutoGPT platform's database. blockhost stores no webhooks: "
        "receive the event yourself and pass it as the block's payload input"
    )
