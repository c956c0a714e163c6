"""JSON as people paste it, for `run`, `run --batch` and `vault set`."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost._errors import ConfigError, UserError
from blockhost.cli.json_lines import inputs_of
from blockhost.cli.pasted import likely_mistake, unwrapped
from blockhost.cli.vault.input import parse_fields

KEY = "canary // # /* ``` */"
WRAPPINGS = [
    "```json\n%s\n```\n",
    "Here it's:\r\n\r\n  ~~~\r\n%s\r\n  ~~~\r\nGood luck!",
    "// from the team's page\n%s",
    '# a 5" note\n\n%s # the end\n',
    "/* one\n   two */ %s",
    "```jsonc\n// both\n%s\n```",
    "`%s`",
]
PEM = "# made up\n-----BEGIN PRIVATE KEY-----\nAAAA\n//8A\n-----END PRIVATE KEY-----"


def stored(text, kind="api_key"):
    return parse_fields(text.encode(), kind, exact=False)


def batch(text):
    return list(inputs_of(io.StringIO(text, newline=None)))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_every_command_finds_the_json(wrapping, indent):
    fields = {"api_key": KEY}
    text = wrapping % json.dumps(fields, indent=indent)
    assert json.loads(unwrapped(text)) == stored(text) == stored(text, "oauth2") == fields
    assert [json.loads(item) for _, item in batch(text)] == [fields]
    array = wrapping % json.dumps([fields, {}], indent=indent)
    assert [json.loads(item) for _, item in batch(array)] == [fields, {}]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.dictionaries(*[st.text('`~"\\/*#\n{[,a ', max_size=8)] * 2), max_size=3))
def test_valid_json_is_never_changed(objects):
    for indent in (None, 1):
        array = json.dumps(objects, indent=indent)
        assert (unwrapped(array), likely_mistake(array)) == (array, "")
        for text in (array, "\n".join(json.dumps(item, indent=indent) for item in objects)):
            assert [json.loads(item) for _, item in batch(text)] == objects


def test_a_batch_keeps_digits_and_line_numbers():
    exact = '{"n": 0.10000000000000000000001, "m": %s}' % ("9" * 5000)
    assert batch(f"```\n[\n  {exact},\n\n  {{}}\n]\n```") == [(3, exact), (5, "{}")]
    assert batch('{"a":\n// note\n{"b": 1}\n') == [(1, '{"a":'), (3, '{"b": 1}')]


def test_a_broken_array_runs_nothing():
    with pytest.raises(ConfigError, match=r"not valid JSON.*line [34]"):
        batch("[\n{},\n{},\n]")


@pytest.mark.parametrize(
    "text", ["// only this", "```\n{}\n```\n```\n{}\n```", '{"a": 1}\n```\n{}\n```', "{} /* open"]
)
def test_nothing_is_dropped_on_a_guess(text):
    assert unwrapped(text) == text


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("{\u201ca\u201d: 1}", "typographic"),
        ("{'a': 1}", "double quotes"),
        ('{"it\'s": 1,}', "comma"),
        ('{"a": None}', "null"),
        ("{a: 1}", "each name"),
        ("Sure: {}", "text before"),
        ("{}\n{}", "--batch"),
    ],
)
def test_a_mistake_is_named(text, advice):
    assert advice in likely_mistake(text)


@pytest.mark.parametrize("key", [PEM, "AAAA\n//8A", "#canary", "//canary", "a /* b */ c", "{a}"])
def test_a_key_is_stored_as_it_is(key):
    assert stored(key + "\n") == {"api_key": key}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```\ncanary\n```", "code fence"),
        ('```json\n{"api_key": "canary"}', "code fence"),
        ("# production\ncanary", "comment"),
        ('Use {"api_key": "canary"}', "among other text"),
        ('[{"api_key": "canary"}]', "array"),
        ('{api_key: "canary"}', "JSON"),
        ("{\u201capi_key\u201d: \u201ccanary\u201d}", "not JSON"),
    ],
)
def test_more_than_a_key_is_not_stored_as_one(text, cause):
    with pytest.raises(UserError, match=cause) as raised:
        stored(text)
    assert "canary" not in str(raised.value)
    assert parse_fields(text.encode(), "api_key", exact=True) == {"api_key": text}
