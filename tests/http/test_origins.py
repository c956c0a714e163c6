import pytest

from blockhost.model.origins import is_json, objection, parse_origin

ALLOWED = ("https://app.example",)


@pytest.mark.parametrize(
    ("origin", "host", "without_token", "with_token"),
    [
        (None, "127.0.0.1:8050", True, True),
        (None, "[::1]:8050", True, True),
        (None, "LocalHost:8050", True, True),
        (None, "blocks.localhost", True, True),
        (None, "sidecar:8050", True, True),
        (None, "app.example:8050", True, True),
        (None, "", True, True),
        ("http://localhost:8050", "localhost:8050", True, True),
        ("https://app.example", "127.0.0.1:8050", True, True),
        ("https://blocks.example", "blocks.example", False, True),
        (None, "other.example:8050", False, True),
        (None, "localhost.other.example", False, True),
        (None, "127.0.0.1.other.example", False, True),
        (None, "other.example@localhost", False, True),
        ("http://other.example:8050", "other.example:8050", False, True),
        ("http://localhost:3000", "localhost:8050", False, False),
        ("http://app.example", "127.0.0.1:8050", False, False),
        ("https://app.example.other.example", "127.0.0.1:8050", False, False),
        ("null", "127.0.0.1:8050", False, False),
        ("null", "", False, False),
        ("", "127.0.0.1:8050", False, False),
    ],
)
def test_who_may_call(origin, host, without_token, with_token):
    assert (objection(origin, host, ALLOWED, ["Sidecar"]) == "") == without_token
    assert (objection(origin, host, ALLOWED, None) == "") == with_token


@pytest.mark.parametrize(
    ("text", "origin"),
    [
        ("HTTPS://App.Example:443/", "https://app.example"),
        ("http://[::1]:3000", "http://[::1]:3000"),
        ("http://localhost:443", "http://localhost:443"),
    ],
)
def test_an_origin_is_written_as_a_browser_sends_it(text, origin):
    assert parse_origin(text) == origin


@pytest.mark.parametrize(
    "text", ["*", "null", "app.example", "https://*.example", "https://a/b", "http://a:70000"]
)
def test_what_is_no_origin(text):
    with pytest.raises(ValueError, match="is not an origin"):
        parse_origin(text)


def test_only_jsons_own_type_counts():
    assert is_json("Application/JSON ; charset=utf-8")
    assert not any(map(is_json, ["", "text/plain", "text/plain; application/json"]))
