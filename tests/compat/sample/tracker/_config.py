from enum import StrEnum

from backend.sdk import (
    BaseOAuthHandler,
    BaseWebhooksManager,
    BlockCostType,
    Credentials,
    ManualWebhookManagerBase,
    ProviderBuilder,
    Requests,
    Webhook,
    update_webhook,
)


class Login(BaseOAuthHandler):
    DEFAULT_SCOPES = ["tickets"]  # noqa: RUF012


class Hooks(BaseWebhooksManager):
    class WebhookType(StrEnum):
        PROJECT = "project"

    @classmethod
    async def validate_payload(cls, webhook: Webhook, request, credentials: Credentials | None):
        await update_webhook(webhook.id, config={"seen": True})


class PastedHooks(ManualWebhookManagerBase[Hooks.WebhookType]): ...


tracker = (
    ProviderBuilder("tracker")
    .with_description("A ticket system")
    .with_api_key("TRACKER_API_KEY", "Tracker key")
    .with_oauth(Login, scopes=["tickets"])
    .with_webhook_manager(Hooks)
    .with_api_client(lambda key: Requests(extra_headers={"Authorization": key.auth_header()}))
    .with_error_handler(lambda error: f"Tracker: {error}")
    .with_config(region="north")
    .with_base_cost(2, BlockCostType.RUN)
    .build()
)
