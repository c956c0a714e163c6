import copy
import sys
import threading
from types import SimpleNamespace

import pytest
import tiktoken

from blockhost.compat import openai_responses, tokens
from blockhost.compat.chat_history import compress_context
from blockhost.compat.tokens import estimate_token_count, estimate_token_count_str

# A real encoder with one token a byte, in place of the tables that tiktoken would download.
BYTES = tiktoken.Encoding(
    "bytes",
    pat_str=r"[\s\S]",
    mergeable_ranks={bytes([n]): n for n in range(256)},
    special_tokens={"<|end|>": 256},
)


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(tokens, "_encodings", {})
    monkeypatch.setattr(tokens, "_WAIT_SECONDS", 60)
    monkeypatch.setattr(tiktoken, "get_encoding", lambda name: BYTES)


def test_counts_come_from_tiktoken():
    assert estimate_token_count_str("é<|end|>", model="unknown-model") == 9
    assert estimate_token_count_str({"a": 1}) == 7
    picture = {"type": "image_url", "image_url": {"url": "x" * 999}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "12345"}, picture]},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"arguments": "{}"}}]},
    ]
    assert estimate_token_count(messages) == 3 + 5 + 3 + 2


def test_without_tiktoken_counts_are_estimates(monkeypatch):
    monkeypatch.setitem(sys.modules, "tiktoken.model", None)
    assert estimate_token_count_str("12345678日本") == 4


def test_a_failed_download_is_tried_once(monkeypatch, caplog):
    def offline(name):
        raise ConnectionError(name)

    monkeypatch.setattr(tiktoken, "get_encoding", offline)
    assert [estimate_token_count_str("12345678") for _ in range(2)] == [2, 2]
    assert caplog.text.count("token counts are estimates") == 1


def test_a_download_that_hangs_is_used_when_it_ends(monkeypatch):
    arrived = threading.Event()
    monkeypatch.setattr(tokens, "_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(tiktoken, "get_encoding", lambda name: arrived.wait(60) and BYTES)
    assert estimate_token_count_str("12345678") == 2
    [loader] = [thread for thread in threading.enumerate() if thread.name == "tiktoken"]
    arrived.set()
    loader.join()
    assert estimate_token_count_str("12345678") == 8


def said(role, text):
    return {"role": role, "content": text}


CALLS = {
    "chat": lambda n: [
        {"role": "assistant", "tool_calls": [{"id": n, "function": {"arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": n, "content": "r" * 300},
    ],
    "responses": lambda n: [
        {"type": "function_call", "call_id": n, "arguments": "{}"},
        {"type": "function_call_output", "call_id": n, "output": "r" * 300},
    ],
    "anthropic": lambda n: [
        said("assistant", [{"type": "tool_use", "id": n, "input": {}}]),
        said("user", [{"type": "tool_result", "tool_use_id": n, "content": "r" * 300}]),
    ],
}


@pytest.mark.parametrize("form", CALLS)
@pytest.mark.parametrize("budget", [100, 450, 1000])
async def test_old_turns_go_first_and_a_call_stays_with_its_result(form, budget):
    calls = [message for n in range(20) for message in CALLS[form](f"call-{n}.")]
    history = [said("system", "rules"), *calls, said("user", "question")]
    untouched = copy.deepcopy(history)
    result = await compress_context(history, budget + 50, model="gpt-4o", reserve=50)
    assert history == untouched
    assert result.token_count == estimate_token_count(result.messages) <= budget
    assert (result.messages[0], result.messages[-1]) == (history[0], history[-1])
    mentions = [str(result.messages).count(f"call-{n}.") for n in range(20)]
    assert mentions == [0] * (result.messages_dropped // 2) + [2] * (len(result.messages) // 2 - 1)
    assert (result.was_compacted, result.error, result.messages_summarized) == (True, None, 0)
    assert result.original_token_count == estimate_token_count(history)


async def test_long_texts_are_cut_before_anything_is_dropped():
    history = [said("user", "first"), said("assistant", "hello"), said("user", f"<{'x' * 9000}>")]
    result = await compress_context(history, 1000, reserve=0)
    assert result.messages[:2] == history[:2]
    text = result.messages[2]["content"]
    assert (text[0], text[-1], "characters cut" in text) == ("<", ">", True)


async def test_recent_messages_are_cut_after_old_ones():
    history = [said("user", "x" * 1000) for _ in range(5)]
    result = await compress_context(history, 4400, reserve=0, keep_recent=3)
    assert [len(message["content"]) < 1000 for message in result.messages] == [0, 1, 0, 0, 0]


async def test_a_history_that_fits_is_kept_and_one_that_cannot_is_reported():
    history = [said("user", "x" * 100)]
    fits = await compress_context(history)
    assert (fits.messages, fits.was_compacted, fits.error) == (history, False, None)
    assert "the budget is 10" in (await compress_context(history, 10, reserve=0)).error
    assert (await compress_context([], 10)).error is None


def as_objects(value):
    if isinstance(value, dict):
        return SimpleNamespace(**{key: as_objects(item) for key, item in value.items()})
    return [as_objects(item) for item in value] if isinstance(value, list) else value


def read(response):
    kinds = ("content", "reasoning", "tool_calls", "usage")
    return [getattr(openai_responses, f"extract_responses_{kind}")(response) for kind in kinds]


@pytest.mark.parametrize("form", [dict, as_objects])
def test_responses_are_read(form):
    output = [
        {"type": "reasoning", "summary": [{"text": "one"}, {"text": "two"}]},
        {"type": "message", "content": [{"type": "refusal"}, {"type": "output_text", "text": "A"}]},
        {"type": "function_call", "id": "item", "call_id": "c", "name": "f", "arguments": "{}"},
    ]
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    response = form({"output": output, "usage": {"input_tokens": 3, "output_tokens": 4}})
    assert read(response) == ["A", "one\ntwo", [call], (3, 4)]
    assert read(form({"output": [], "usage": None})) == ["", None, None, (0, 0)]


def test_tools_are_flattened():
    function = {"name": "f", "description": "d", "parameters": {"type": "object"}}
    tools = [{"type": "function", "function": function}, {"type": "web_search"}]
    flat = openai_responses.convert_tools_to_responses_format(tools)
    assert flat == [{"type": "function", **function}, {"type": "web_search"}]
