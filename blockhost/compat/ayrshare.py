"""`backend.integrations.ayrshare`: a client that posts to social networks through Ayrshare."""

from collections.abc import Iterable, Iterator
from enum import StrEnum, auto
from typing import Any

from pydantic import BaseModel

from blockhost.compat.exceptions import MissingConfigError
from blockhost.sdk.http.client import HTTPClientError, HTTPServerError, Requests
from blockhost.sdk.settings import Secrets


class SocialPlatform(StrEnum):
    BLUESKY = auto()
    FACEBOOK = auto()
    GOOGLE_MY_BUSINESS = "gmb"
    INSTAGRAM = auto()
    LINKEDIN = auto()
    PINTEREST = auto()
    REDDIT = auto()
    SNAPCHAT = auto()
    TELEGRAM = auto()
    THREADS = auto()
    TIKTOK = auto()
    TWITTER = auto()
    YOUTUBE = auto()


# Every field has a default. An error over a missing detail would invite a second, duplicate post.
class PostIds(BaseModel):
    status: str = ""
    id: str = ""
    postUrl: str = ""
    platform: str = ""


class PostResponse(BaseModel):
    status: str = ""
    id: str = ""
    refId: str = ""
    profileTitle: str = ""
    post: str = ""
    postIds: list[PostIds] | None = None
    scheduleDate: str | None = None
    errors: list[str] | None = None


# The keywords of `create_post`, with their names in the request. A flag is sent even when false.
_FLAGS = {
    "disable_comments": "disableComments",
    "is_video": "isVideo",
    "random_media_url": "randomMediaUrl",
    "random_post": "randomPost",
    "requires_approval": "requiresApproval",
    "shorten_links": "shortenLinks",
}
_OPTIONS = {
    **_FLAGS,
    "media_urls": "mediaUrls",
    "notes": "notes",
    "schedule_date": "scheduleDate",
    "unsplash": "unsplash",
    "bluesky_options": "blueskyOptions",
    "facebook_options": "faceBookOptions",
    "gmb_options": "gmbOptions",
    "instagram_options": "instagramOptions",
    "linkedin_options": "linkedInOptions",
    "pinterest_options": "pinterestOptions",
    "snapchat_options": "snapchatOptions",
    "threads_options": "threadsOptions",
    "tiktok_options": "tikTokOptions",
    "twitter_options": "twitterOptions",
    "youtube_options": "youTubeOptions",
}


class AyrshareClient:
    POST_URL = "https://api.ayrshare.com/api/post"

    def __init__(self) -> None:
        self._key = Secrets().ayrshare_api_key.strip()
        if not self._key:
            raise MissingConfigError(
                "Ayrshare needs its key: set AYRSHARE_API_KEY, and name it with --pass-env"
            )

    async def create_post(
        self,
        post: str,
        platforms: Iterable[SocialPlatform],
        *,
        profile_key: str | None = None,
        **options: Any,
    ) -> PostResponse:
        """Publishes a post. If Ayrshare does not, it raises an error that has `status_code`."""
        if unknown := options.keys() - _OPTIONS.keys():
            raise TypeError(f"create_post has no option {min(unknown)!r}")
        body = {"post": post, "platforms": [SocialPlatform(each).value for each in platforms]}
        for name, value in options.items():
            if value or (name in _FLAGS and value is not None):
                body[_OPTIONS[name]] = value
        headers = {"Authorization": f"Bearer {self._key}"}
        if profile_key:
            headers["Profile-Key"] = profile_key
        requests = Requests(raise_for_status=False, retry_max_attempts=1)
        response = await requests.post(self.POST_URL, json=body, headers=headers)
        answer = response.json(fallback=None)
        answer = answer if isinstance(answer, dict) else {}
        posts = _objects(answer.get("posts"))
        if response.ok and answer.get("status") == "success" and posts:
            given = {name: value for name, value in posts[0].items() if value is not None}
            return PostResponse.model_validate(given)
        reason = "; ".join(_reasons(posts)) or answer.get("message") or "it gave no reason"
        error = HTTPServerError if response.status >= 500 else HTTPClientError
        raise error(f"Ayrshare did not post (HTTP {response.status}): {reason}", response.status)


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _reasons(posts: list[dict[str, Any]]) -> Iterator[str]:
    for post in posts:
        for item in _objects(post.get("errors")) or [post]:
            if message := item.get("message") or post.get("message"):
                yield str(message)
