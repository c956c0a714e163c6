"""A block that streams from another service and reports what the run has cost."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from blockhost import (
    Block,
    BlockCategory,
    BlockCost,
    BlockCostType,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    Credentials,
    CredentialsField,
    CredentialsMetaInput,
    NodeExecutionStats,
    Requests,
    SchemaField,
    cost,
    credential_headers,
)

ChatCredentials = CredentialsMetaInput[str, Literal["host_scoped", "api_key", "oauth2"]]

MAX_RETRY_WAIT_SECONDS = 30
# Fields that the block sets, or whose results it has no output for.
RESERVED_OPTIONS = {"model", "messages", "stream", "n", "tools", "functions"}


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"] = Field(description="Who spoke.")
    content: str = Field(description="What was said.")


# The operator sets the prices with --token-rates, because any endpoint can serve any model name.
@cost(BlockCost(0, BlockCostType.TOKENS))
class ChatCompletionBlock(Block):
    class Input(BlockSchemaInput):
        base_url: str = SchemaField(
            description="The API's address, up to /chat/completions.",
            placeholder="https://api.example.com/v1",
        )
        model: str = SchemaField(description="The model's name at that API.")
        prompt: str = SchemaField(description="The user's message.", default="", advanced=False)
        system: str = SchemaField(description="Instructions for the model.", default="")
        messages: list[ChatMessage] = SchemaField(
            description="The conversation before the prompt.", default_factory=list
        )
        credentials: ChatCredentials = CredentialsField(
            description="The API's key, unless it needs none.", default=None
        )
        temperature: float | None = SchemaField(
            description="Higher values give more varied answers.", default=None, ge=0, le=2
        )
        max_tokens: int | None = SchemaField(
            description="The longest answer, in tokens.", default=None, ge=1
        )
        options: dict[str, Any] = SchemaField(
            description="More fields for the request, such as seed. A null removes a field.",
            default_factory=dict,
        )

        @model_validator(mode="after")
        def can_be_sent(self) -> Self:
            if not self.prompt and not self.messages:
                raise ValueError("give a prompt, or messages")
            if reserved := RESERVED_OPTIONS & self.options.keys():
                raise ValueError(f"options cannot set {', '.join(sorted(reserved))}")
            return self

    class Output(BlockSchemaOutput):
        delta: str = SchemaField(description="Each piece of the answer, as it arrives.")
        text: str = SchemaField(description="Then the whole answer.")
        finish_reason: str = SchemaField(description="Why it ended: stop, or length if cut short.")

    def __init__(self) -> None:
        super().__init__(
            id="15c2a0db-aae4-4777-ae3a-acac9b9f7e5d",
            description="Streams a model's answer from an OpenAI-compatible chat API.",
            categories={BlockCategory.AI},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"base_url": "https://api.example.com/v1", "model": "m", "prompt": "Hi"},
            test_mock={"events": lambda *_: _example_events()},
            test_output=[
                ("delta", "Hel"),
                ("delta", "lo"),
                ("text", "Hello"),
                ("finish_reason", "stop"),
            ],
        )

    async def run(
        self, input_data: Input, *, credentials: Credentials | None = None, **kwargs: Any
    ) -> BlockOutput:
        pieces: list[str] = []
        finish_reason, usage = None, _Usage()
        try:
            # `aclosing` hangs up as soon as the run ends, which stops the model and its bill.
            async with aclosing(self.events(input_data, credentials)) as events:
                async for event in events:
                    if event.strip() == "[DONE]":
                        finish_reason = finish_reason or "stop"
                        break
                    chunk = _parse(event)
                    usage = chunk.usage or usage  # A running total, so the last one counts.
                    for choice in chunk.choices or ():
                        finish_reason = choice.finish_reason or finish_reason
                        if piece := choice.text():
                            pieces.append(piece)
                            yield "delta", piece
        finally:
            self.merge_stats(usage.stats())
        if finish_reason is None:
            raise ValueError("The API closed the stream before the answer was complete")
        yield "text", "".join(pieces)
        yield "finish_reason", finish_reason

    def events(
        self, input_data: Input, credentials: Credentials | None
    ) -> AsyncGenerator[str, None]:
        address, mark, query = input_data.base_url.strip().partition("?")
        address = address.rstrip("/").removesuffix("/chat/completions")
        url = f"{address}/chat/completions{mark}{query}"
        return _stream(url, credential_headers(credentials, url), _request_body(input_data))


def _request_body(input_data: ChatCompletionBlock.Input) -> dict[str, Any]:
    messages = [message.model_dump() for message in input_data.messages]
    if input_data.system:
        messages.insert(0, {"role": "system", "content": input_data.system})
    if input_data.prompt:
        messages.append({"role": "user", "content": input_data.prompt})
    body = {
        "model": input_data.model,
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": input_data.temperature,
        "max_tokens": input_data.max_tokens,
        **input_data.options,
    }
    return {name: value for name, value in body.items() if value is not None}


async def _stream(
    url: str, headers: dict[str, str], body: dict[str, Any]
) -> AsyncGenerator[str, None]:
    requests = Requests(raise_for_status=False, retry_max_wait=MAX_RETRY_WAIT_SECONDS)
    try:
        async with requests.stream("POST", url, headers=headers, json=body) as response:
            if not response.ok:
                reason = (await response.read()).text()[:1000]
                raise ValueError(f"HTTP {response.status}: {reason}")
            if response.content_type in ("application/json", "text/html"):
                yield (await response.read()).text()  # The server did not stream its answer.
                return
            async for event in response.events():
                if event.strip():
                    yield event
    except MemoryError:
        raise
    except Exception as error:  # Naming aiohttp's errors would import it on the event loop.
        raise ValueError(f"The request to the API failed: {error}") from error


class _Wire(BaseModel, defer_build=True):
    """A part of the API's answer. It is built on first use, to keep the import quick."""


class _Message(_Wire):
    content: str | None = None
    refusal: str | None = None


class _Choice(_Wire):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None

    def text(self) -> str | None:
        message = self.delta or self.message
        return (message.content or message.refusal) if message else None


class _PromptDetails(_Wire):
    cached_tokens: int | None = None


class _Usage(_Wire):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None

    def stats(self) -> NodeExecutionStats:
        cached = (self.prompt_tokens_details or _PromptDetails()).cached_tokens or 0
        return NodeExecutionStats(
            llm_call_count=1,
            # The API counts cached tokens among the prompt's, but they have their own price.
            input_token_count=max(0, (self.prompt_tokens or 0) - cached),
            cache_read_token_count=cached,
            output_token_count=self.completion_tokens or 0,
        )


class _Chunk(_Wire):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


def _parse(event: str) -> _Chunk:
    try:
        chunk = _Chunk.model_validate_json(event)
    except ValidationError:
        raise ValueError(
            f"The API sent something that is not a chat completion; check base_url: {event[:200]}"
        ) from None
    if chunk.error:
        raise ValueError(f"The API reported an error: {json.dumps(chunk.error)}")
    return chunk


async def _example_events() -> AsyncGenerator[str, None]:
    yield '{"choices": [{"delta": {"content": "Hel"}}]}'
    yield '{"choices": [{"delta": {"content": "lo"}, "finish_reason": "stop"}]}'
    yield '{"choices": [], "usage": {"prompt_tokens": 8, "completion_tokens": 2}}'
    yield "[DONE]"
