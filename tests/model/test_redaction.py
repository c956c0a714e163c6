import base64
import html
import json
from urllib.parse import quote, quote_plus, urlencode

import pytest
import yarl
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost.model.outcome import bounded
from blockhost.model.redaction import MASK, Redactor, secrets_of

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
characters = st.one_of(st.sampled_from("\\\"'%+/ &=\n\té😀~<"), st.characters(max_codepoint=0x2FF))
# The markers make any part that survives easy to see.
secrets = st.text(characters, min_size=2, max_size=12).map(lambda text: f"QQ1{text}QQ2")

SPELLINGS = {
    "plain": str,
    "json": json.dumps,
    "json in utf-8": lambda s: json.dumps(s, ensure_ascii=False),
    "json in json": lambda s: json.dumps(json.dumps(s)),
    "json with slashes": lambda s: json.dumps(s).replace("/", "\\/"),
    "repr": repr,
    "repr of bytes": lambda s: repr(s.encode()),
    "repr of json": lambda s: repr(json.dumps(s)),
    "path": quote,
    "query": quote_plus,
    "query in a query": lambda s: quote(quote(s, safe=""), safe=""),
    "form": lambda s: urlencode({"key": s}),
    "yarl": lambda s: str(yarl.URL("https://example.com").with_query(key=s)),
    "html": html.escape,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@seeded
@given(secret=secrets)
def test_no_spelling_survives(spelling, secret):
    text = f"before {SPELLINGS[spelling](secret)} after"
    redactor = Redactor((secret,))
    clean = redactor.text(text)
    assert "QQ" not in clean
    assert clean.startswith("before ")
    assert clean.endswith(" after")
    encoded = json.dumps({text: [text, 1.0]}, ensure_ascii=False).encode()
    assert json.loads(redactor.json(encoded)) == {clean: [clean, 1.0]}


@seeded
@given(secret=secrets, user=st.text(characters, max_size=6), first=st.booleans())
def test_a_basic_header_is_hidden_whole(secret, user, first):
    pair = f"{secret}:{user}" if first else f"{user}:{secret}"
    header = "Basic " + base64.b64encode(pair.encode()).decode()
    assert Redactor((secret,)).text(header) == f"Basic {MASK}"


@pytest.mark.parametrize("spelling", ["json", "repr", "repr of bytes", "path", "query", "html"])
def test_a_secret_of_many_odd_characters_is_hidden_in_its_usual_spellings(spelling):
    secret = 'QQ é/"' * 20_000
    assert "QQ" not in Redactor((secret,)).text(SPELLINGS[spelling](secret))


def test_the_start_of_a_shortened_secret_is_hidden():
    redactor = Redactor(("sk-live-0123456789",))
    assert redactor.text("'sk-live-01...' or sk-live-x...") == f"'{MASK}...' or sk-live-x..."


def test_a_bytes_value_stays_decodable():
    encoded = json.dumps(base64.b64encode(b"\xff key=long-secret \x00").decode()).encode()
    clean = Redactor(("long-secret",)).json(encoded)
    assert base64.b64decode(json.loads(clean)) == b"\xff key=[REDACTED] \x00"


def test_a_clean_value_is_returned_as_it_is():
    encoded = b'{"n":123456789,"text":"1234 5678"}'
    assert Redactor(("123456789",)).json(encoded) is encoded


def test_a_secret_that_contains_another_goes_whole():
    assert Redactor(("abcdefgh", "abcdefgh-ijk")).text("abcdefgh-ijk abcdefgh") == f"{MASK} {MASK}"


def test_each_line_of_a_pem_key_is_hidden():
    assert Redactor(("BEGIN\nMIIEvQIBADANBg\nEND",)).text("MIIEvQIBADANBg") == MASK


def test_user_names_and_short_secrets_are_left_alone():
    fields = {
        "username": "a-long-user-name",
        "password": "1234567",
        "api_key": "12345678",
        "headers": {"Authorization": "Bearer a-long-token"},
    }
    assert set(secrets_of(fields)) == {"12345678", "Bearer a-long-token", "a-long-token"}


@seeded
@given(text=st.text(st.characters(), max_size=200), limit=st.integers(64, 256))
def test_bounded_text_is_valid_and_fits(text, limit):
    result = bounded(text * 3, limit)
    assert len(result.encode()) <= limit
    if text.isascii() and len(text) * 3 <= limit:
        assert result == text * 3
