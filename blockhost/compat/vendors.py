"""Facts about particular services, which AutoGPT's blocks expect to find outside their folder."""

from enum import StrEnum, auto
from typing import Any, ClassVar

from blockhost.compat.oauth import BaseOAuthHandler
from blockhost.sdk.provider_names import ProviderName

OPENROUTER_BASE_URL = "https://openrouter.ai/api/v1"

# Stands in for the type of this name in `prisma.types`, which blocks use only in a cast.
Serializable = None | bool | int | float | str | list[Any] | dict[str, Any]


# The handlers stay abstract, because tokens come from the vault and blocks read only the scopes.
class TwitterOAuthHandler(BaseOAuthHandler):
    PROVIDER_NAME = ProviderName.TWITTER
    DEFAULT_SCOPES: ClassVar[list[str]] = [
        "tweet.read",
        "tweet.write",
        "tweet.moderate.write",
        "users.read",
        "offline.access",
        "space.read",
        *(
            f"{subject}.{access}"
            for subject in ("follows", "mute", "like", "list", "block", "bookmark")
            for access in ("read", "write")
        ),
    ]


class TodoistOAuthHandler(BaseOAuthHandler):
    PROVIDER_NAME = ProviderName.TODOIST
    DEFAULT_SCOPES: ClassVar[list[str]] = [
        "task:add",
        "data:read",
        "data:read_write",
        "data:delete",
        "project:delete",
    ]


class GithubWebhookType(StrEnum):
    REPO = auto()


class TelegramWebhookType(StrEnum):
    BOT = auto()


class CompassWebhookType(StrEnum):
    TRANSCRIPTION = auto()
    TASK = auto()
