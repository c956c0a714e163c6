"""The Ayrshare client, against a mock of that service on loopback."""

import json

import pytest

from blockhost.compat.ayrshare import AyrshareClient, SocialPlatform
from blockhost.compat.exceptions import MissingConfigError
from tests.sdk.web import names, reply, serve  # noqa: F401

IDS = {"status": "success", "id": "7", "postUrl": "https://x.example/7", "platform": "twitter"}
POSTED = {"status": "success", "id": "p1", "refId": "r", "post": "Hi", "postIds": [IDS]}


@pytest.fixture
def answering(serve, monkeypatch):  # noqa: F811
    def start(status, body):
        site = serve(reply(status, body if isinstance(body, bytes) else json.dumps(body).encode()))
        monkeypatch.setenv("AYRSHARE_API_KEY", "operator-key")
        monkeypatch.setattr(AyrshareClient, "POST_URL", f"{site.url}/api/post")
        return site

    return start


def test_it_needs_its_key(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AYRSHARE_API_KEY", raising=False)
    with pytest.raises(MissingConfigError, match="AYRSHARE_API_KEY"):
        AyrshareClient()


async def test_a_post_is_sent_under_the_names_of_the_service(answering, caplog):
    site = answering(200, {"status": "success", "posts": [POSTED | {"profileTitle": None}]})
    caplog.set_level("DEBUG", "blockhost")
    result = await AyrshareClient().create_post(
        post="Hi",
        platforms=[SocialPlatform.TWITTER, SocialPlatform.GOOGLE_MY_BUSINESS],
        profile_key="profile-key",
        is_video=False,
        shorten_links=None,
        media_urls=[],
        notes="",
        schedule_date="2030-01-01T00:00:00Z",
        twitter_options={},
        linkedin_options={"visibility": "public"},
    )
    [seen] = site.seen
    assert json.loads(seen.body) == {
        "post": "Hi",
        "platforms": ["twitter", "gmb"],
        "isVideo": False,
        "scheduleDate": "2030-01-01T00:00:00Z",
        "linkedInOptions": {"visibility": "public"},
    }
    keys = seen.headers["authorization"], seen.headers["profile-key"]
    assert (seen.method, *keys) == ("POST", "Bearer operator-key", "profile-key")
    assert (result.id, result.postIds[0].model_dump(), result.errors) == ("p1", IDS, None)
    assert "-key" not in caplog.text


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (400, {"posts": [{"errors": [{"message": "long"}, {"message": "dull"}]}]}, "long; dull"),
        (200, {"status": "error", "posts": [{"message": "duplicate"}]}, "duplicate"),
        (403, {"message": "bad key"}, "bad key"),
        (200, {"status": "success", "posts": []}, "no reason"),
        (503, b"<html>", "no reason"),
    ],
)
async def test_a_failure_has_its_status_and_reason_and_is_not_repeated(
    answering, status, body, reason
):
    site = answering(status, body)
    with pytest.raises(Exception, match=reason) as raised:
        await AyrshareClient().create_post(post="Hi", platforms=[SocialPlatform.REDDIT])
    assert (raised.value.status_code, len(site.seen)) == (status, 1)
