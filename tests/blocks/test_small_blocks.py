import pytest

from blockhost import APIKeyCredentials, BlockExecutionError
from blocks.hmac_sign import HmacSignBlock
from blocks.json_query import JsonQueryBlock
from blocks.regex_extract import RegexExtractBlock
from blocks.step_through_list import StepThroughListBlock
from blocks.template import TemplateBlock
from blocks.text_statistics import TextStatisticsBlock
from tests.blocks.running import on, outputs


@pytest.mark.parametrize(
    ("text", "counts"),
    [("", (0, 0, 0)), ("\ufeffa b\r\nc", (3, 6, 2)), ("é\u00a0🐟\n\n", (2, 5, 2))],
)
async def test_text_statistics(text, counts):
    expected = list(zip(("words", "characters", "lines"), counts, strict=True))
    assert await outputs(TextStatisticsBlock(), text=text) == expected


async def test_stepping_keeps_nulls_and_an_empty_list_gives_nothing():
    assert await outputs(StepThroughListBlock(), items=[None]) == [("item", None), ("index", 0)]
    assert await outputs(StepThroughListBlock(), items=[]) == []


@pytest.mark.parametrize(
    ("query", "result"),
    [
        ("@", "[9007199254740993, 9007199254740992, 1.0]"),
        ("[?@ == `9007199254740993`]", "[9007199254740993]"),
        ("sum([:2])", "18014398509481985"),
        ("missing", "None"),
    ],
)
async def test_queries_are_exact_about_numbers(query, result):
    pairs = await outputs(JsonQueryBlock(), data=[2**53 + 1, 2**53, 1.0], query=query)
    assert repr(on("result", pairs)[0]) == result


@pytest.mark.parametrize("query", ["", "a[", "nope(@)", "abs(@)", "[?@ > 'a']", "[::0]"])
async def test_a_bad_query_is_the_callers_fault(query):
    with pytest.raises(BlockExecutionError, match="The query failed"):
        await outputs(JsonQueryBlock(), data=[1], query=query)


@pytest.mark.parametrize(
    ("options", "signature"),
    [
        ({"algorithm": "sha1"}, "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79"),  # RFC 2202
        ({"algorithm": "sha1", "encoding": "base64"}, "7/zfauXrL6LSdBbV8YTfnCWafHk="),
        ({"algorithm": "sha1", "encoding": "base64url"}, "7_zfauXrL6LSdBbV8YTfnCWafHk"),
    ],
)
async def test_signatures(options, signature):
    key = APIKeyCredentials(provider="any", api_key="Jefe")
    pairs = await outputs(HmacSignBlock(), key, message="what do ya want for nothing?", **options)
    assert pairs == [("signature", signature)]


async def test_regex_flags_groups_and_limit():
    pairs = await outputs(
        RegexExtractBlock(),
        text="A\n1\na-\na-",
        pattern=r"^(?P<letter>a).(\d)?",
        ignore_case=True,
        multiline=True,
        dot_all=True,
        max_matches=2,
    )
    assert on("match", pairs) == ["A\n1", "a-"]
    assert on("groups", pairs) == [{"letter": "A", "2": "1"}, {"letter": "a", "2": None}]
    assert await outputs(RegexExtractBlock(), text="abc", pattern=r"\d") == [("count", 0)]
    with pytest.raises(BlockExecutionError, match="position 1"):
        await outputs(RegexExtractBlock(), text="", pattern="a(")


async def test_templates():
    given = {"template": "{{ tag }}{{ typo }}\n", "values": {"tag": "<b>"}}
    with pytest.raises(BlockExecutionError, match="'typo' is undefined"):
        await outputs(TemplateBlock(), **given)
    assert await outputs(TemplateBlock(), **given, strict=False) == [("text", "<b>\n")]
    escaped = await outputs(TemplateBlock(), **given, strict=False, escape_html=True)
    assert escaped == [("text", "&lt;b&gt;\n")]
