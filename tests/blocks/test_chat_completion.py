import asyncio
import json
import threading

import pytest

from blockhost import (
    APIKeyCredentials,
    BlockExecutionError,
    BlockInputError,
    HostScopedCredentials,
    RetryableError,
)
from blocks.chat_completion import ChatCompletionBlock
from tests.blocks.running import on, outputs
from tests.blocks.servers import DONE, USAGE, delta, event
from tests.sdk.web import names, reply, serve, streamed

__all__ = ["names", "serve"]


async def chat(site, credentials=None, block=None, **inputs):
    inputs = {"base_url": f"{site.url}/v1/", "model": "small", "prompt": "Hi", **inputs}
    return await outputs(block or ChatCompletionBlock(), credentials, **inputs)


async def test_a_conversation(serve):
    site = serve(
        streamed(
            delta(None), b": ping\n\n", delta("Hé"), delta("llo", "length"), USAGE, USAGE, DONE
        )
    )
    block = ChatCompletionBlock()
    pairs = await chat(
        site,
        APIKeyCredentials(provider="any", api_key="sk-0123456789"),
        block,
        system="Be brief",
        messages=[{"role": "assistant", "content": "Yes?"}],
        temperature=0,
        options={"seed": 7},
    )
    assert pairs == [
        ("delta", "Hé"),
        ("delta", "llo"),
        ("text", "Héllo"),
        ("finish_reason", "length"),
    ]
    (seen,) = site.seen
    assert seen.target == "/v1/chat/completions"
    assert seen.headers["authorization"] == "Bearer sk-0123456789"
    assert json.loads(seen.body) == {
        "model": "small",
        "messages": [
            {"role": "system", "content": "Be brief"},
            {"role": "assistant", "content": "Yes?"},
            {"role": "user", "content": "Hi"},
        ],
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": 0,
        "seed": 7,
    }
    stats = block.execution_stats
    counts = stats.input_token_count, stats.cache_read_token_count, stats.output_token_count
    assert counts == (600, 400, 50)


async def test_a_piece_arrives_at_once_and_leaving_hangs_up(serve):
    hung_up = threading.Event()

    async def endless(request):
        try:
            return await streamed(delta("first"), threading.Event())(request)
        except asyncio.CancelledError:
            hung_up.set()
            raise

    run = ChatCompletionBlock().execute(
        {"base_url": serve(endless).url, "model": "m", "prompt": "."}
    )
    assert await anext(run) == ("delta", "first")
    await run.aclose()
    assert hung_up.wait(30)


async def test_a_busy_server_that_does_not_stream(serve):
    whole = json.dumps({"choices": [{"message": {"content": "All"}, "finish_reason": "stop"}]})
    site = serve(reply(429, Retry_After="0"), reply(body=whole, Content_Type="application/json"))
    url = f"{site.url}/chat/completions?api-version=1"
    pairs = await chat(site, base_url=url, options={"stream_options": None})
    assert on("text", pairs) == ["All"]
    assert site.seen[1].target == "/chat/completions?api-version=1"
    assert "stream_options" not in json.loads(site.seen[1].body)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply(401, b"bad key"), "HTTP 401: bad key"),
        (reply(body=b"<html>", Content_Type="text/html"), "check base_url"),
        (streamed(delta("half")), "before the answer was complete"),
        (streamed(delta("half"), event(error={"message": "overloaded"}), DONE), "overloaded"),
        (streamed(delta("half"), DONE), "no finish reason"),
        (streamed(delta("half", "error"), DONE), "finish reason error"),
        (streamed(delta("half", "stop"), b'error: {"message": "no slot"}\n\n', DONE), "no slot"),
        (streamed(delta("half"), b"event: error\ndata: lost\n\n", DONE), "lost"),
        (streamed(delta("half"), event(object="error", message="lost"), DONE), "lost"),
    ],
)
async def test_a_failure_is_never_passed_off_as_an_answer(serve, answer, cause):
    with pytest.raises(BlockExecutionError, match=cause):
        await chat(serve(answer))


async def test_what_is_refused_before_any_request(serve):
    site = serve()
    elsewhere = HostScopedCredentials(provider="any", host="api.example.com", headers={"A": "b"})
    with pytest.raises(BlockExecutionError, match="was not sent"):
        await chat(site, elsewhere)
    with pytest.raises(BlockInputError, match="give a prompt"):
        await chat(site, prompt="")
    with pytest.raises(BlockInputError, match="cannot set model"):
        await chat(site, options={"model": "billed-as-another"})
    assert not site.seen


@pytest.mark.parametrize(
    ("answer", "wait"),
    [
        (reply(429, Retry_After="90"), 90),
        (reply(503), None),
        (streamed(delta("half")), None),
        (streamed(b'error: {"code": 503}\n\n'), None),
        (streamed(event(error={"type": "overloaded_error"})), None),
    ],
)
async def test_what_will_pass_is_retryable(serve, answer, wait):
    with pytest.raises(RetryableError) as raised:
        await chat(serve(answer))
    assert raised.value.retry_after == wait


async def test_a_server_that_never_gives_a_finish_reason(serve):
    pairs = await chat(serve(streamed(delta("All"), DONE)), require_finish_reason=False)
    assert pairs[1:] == [("text", "All"), ("finish_reason", "stop")]


async def test_content_in_parts(serve):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm"}]}
    answer = streamed(delta([thinking]), delta([{"type": "text", "text": "Yes"}], "stop"))
    assert on("delta", await chat(serve(answer))) == ["Yes"]


@pytest.mark.parametrize(("total", "output"), [(40, 30), (60, 50), (None, 30)])
async def test_reasoning_is_counted_once(serve, total, output):
    usage = {"prompt_tokens": 10, "completion_tokens": 30, "total_tokens": total}
    usage["completion_tokens_details"] = {"reasoning_tokens": 20}
    block = ChatCompletionBlock()
    await chat(serve(streamed(delta("a", "stop"), event(usage=usage))), block=block)
    assert block.execution_stats.output_token_count == output


async def test_the_limit_goes_under_the_name_that_the_server_takes(serve):
    site = serve(reply(400, b"Use 'max_completion_tokens' instead."), streamed(delta("a", "stop")))
    await chat(site, max_tokens=5)
    await chat(site, max_tokens=5, model="o3-mini")
    sent = [{k: v for k, v in json.loads(seen.body).items() if "max" in k} for seen in site.seen]
    assert sent == [{"max_tokens": 5}] + [{"max_completion_tokens": 5}] * 2
