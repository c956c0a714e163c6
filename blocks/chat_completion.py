"""A block that streams from another service and reports what the run has cost."""

import json
import re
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
    RetryableError,
    SchemaField,
    StreamedResponse,
    cost,
    credential_headers,
    is_transient_status,
)

ChatCredentials = CredentialsMetaInput[str, Literal["host_scoped", "api_key", "oauth2"]]

MAX_RETRY_WAIT_SECONDS = 30
# Fields that the block sets, or whose results it has no output for.
RESERVED_OPTIONS = {"model", "messages", "stream", "n", "tools", "functions"}
# OpenAI's reasoning models refuse max_tokens, and many other servers know no other name for it.
REASONING_MODEL = re.compile(r"(o\d|gpt-5)\b")
# These finish reasons say that the server gave up. The second is vLLM's and the third DeepSeek's.
OUT_OF_CAPACITY = "insufficient_system_resource"
FAILED_FINISHES = {"error", "abort", OUT_OF_CAPACITY}
# An error inside a stream has no HTTP status of its own, but its type or code may say as much.
TRANSIENT_ERROR = re.compile(r"overloaded|rate_limit|server_error|unavailable|timeout")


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
        require_finish_reason: bool = SchemaField(
            description="Fail if the API does not say why the answer ended. Turn this off only for "
            "a server that never says so.",
            default=True,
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
        finish_reason, usage, done = None, _Usage(), False
        try:
            # `aclosing` hangs up as soon as the run ends, which stops the model and its bill.
            async with aclosing(self.events(input_data, credentials)) as events:
                async for event in events:
                    if event.strip() == "[DONE]":
                        done = True
                        break
                    chunk = _parse(event)
                    usage = chunk.usage or usage  # A running total, so the last one counts.
                    chunk.raise_if_failed()
                    for choice in chunk.choices or ():
                        finish_reason = choice.finish_reason or finish_reason
                        if piece := choice.text():
                            pieces.append(piece)
                            yield "delta", piece
                        choice.raise_if_failed()
        finally:
            self.merge_stats(usage.stats())
        if finish_reason is None and not done:
            raise RetryableError("The API closed the stream before the answer was complete")
        if finish_reason is None and input_data.require_finish_reason:
            raise ValueError(
                "The API ended the stream with no finish reason, so the answer may be incomplete. "
                "If this server never sends one, set require_finish_reason to false"
            )
        yield "text", "".join(pieces)
        yield "finish_reason", finish_reason or "stop"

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
    reasons = REASONING_MODEL.match(input_data.model) and "max_tokens" not in input_data.options
    body = {
        "model": input_data.model,
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": input_data.temperature,
        "max_completion_tokens" if reasons else "max_tokens": input_data.max_tokens,
        **input_data.options,
    }
    return {name: value for name, value in body.items() if value is not None}


async def _stream(
    url: str, headers: dict[str, str], body: dict[str, Any]
) -> AsyncGenerator[str, None]:
    requests = Requests(raise_for_status=False, retry_max_wait=MAX_RETRY_WAIT_SECONDS)
    try:
        while True:
            async with requests.stream("POST", url, headers=headers, json=body) as response:
                if response.ok:
                    async for event in _events_of(response):
                        yield event
                    return
                reason = (await response.read()).text()[:1000]
            # A deployment can give a reasoning model any name, so its refusal is the only sign.
            wants_new_name = response.status == 400 and "max_completion_tokens" in reason
            if not (wants_new_name and "max_tokens" in body):
                break
            body = dict(body)
            body.setdefault("max_completion_tokens", body.pop("max_tokens"))
    except MemoryError:
        raise
    except Exception as error:  # Naming aiohttp's errors would import it on the event loop.
        raise ValueError(f"The request to the API failed: {error}") from error
    problem = f"The request to the API failed: HTTP {response.status}: {reason}"
    if is_transient_status(response.status):
        raise RetryableError(problem, retry_after=response.headers.get("Retry-After"))
    raise ValueError(problem)


async def _events_of(response: StreamedResponse) -> AsyncGenerator[str, None]:
    """Yields the data of each event. Every form of error becomes an object with the key `error`."""
    if response.content_type in ("application/json", "text/html"):
        yield (await response.read()).text()  # The server did not stream its answer.
        return
    async for fields in response.event_fields():
        data = fields.get("data", "")
        # llama.cpp sends a field named error, and other servers an event of that name.
        if "error" in fields or fields.get("event") == "error":
            yield _as_error(fields.get("error", data))
        elif data.strip():
            yield data


def _as_error(text: str) -> str:
    try:
        error = json.loads(text)
    except ValueError:
        error = text
    if isinstance(error, dict):
        error = error.get("error") or error
    return json.dumps({"error": error or "no reason was given"})


def _reported(error: Any) -> ValueError:
    """Returns the exception for an error that the API sent in place of the rest of its answer."""
    problem = f"The API reported an error: {json.dumps(error)}"
    details = error if isinstance(error, dict) else {}
    code = str(details.get("code"))
    if re.fullmatch("[45][0-9][0-9]", code):
        transient = is_transient_status(int(code))
    else:
        transient = bool(TRANSIENT_ERROR.search(f"{code} {details.get('type')}"))
    return RetryableError(problem) if transient else ValueError(problem)


class _Wire(BaseModel, defer_build=True):
    """A part of the API's answer. It is built on first use, to keep the import quick."""


class _Part(_Wire):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None


class _Message(_Wire):
    content: str | list[_Part | str] | None = None
    refusal: str | None = None

    def text(self) -> str | None:
        if not isinstance(self.content, list):
            return self.content or self.refusal
        # Mistral sends a list of parts, in which the model's thinking is not part of the answer.
        parts = [_Part(text=part) if isinstance(part, str) else part for part in self.content]
        said = (part for part in parts if part.type in ("text", "output_text", "refusal"))
        return "".join(part.text or part.refusal or "" for part in said) or self.refusal


class _Choice(_Wire):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None

    def text(self) -> str | None:
        message = self.delta or self.message
        return message.text() if message else None

    def raise_if_failed(self) -> None:
        if self.error:
            raise _reported(self.error)
        if (reason := (self.finish_reason or "").lower()) in FAILED_FINISHES:
            kind = RetryableError if reason == OUT_OF_CAPACITY else ValueError
            raise kind(f"The API broke off the answer, with the finish reason {reason}")


class _CompletionDetails(_Wire):
    reasoning_tokens: int | None = None


class _PromptDetails(_Wire):
    cached_tokens: int | None = None


class _Usage(_Wire):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    completion_tokens_details: _CompletionDetails | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None

    def output_tokens(self) -> int:
        """Counts reasoning once. OpenAI has it within completion_tokens, and xAI beside them."""
        completion = self.completion_tokens or 0
        details = self.completion_tokens_details or _CompletionDetails()
        reasoning = details.reasoning_tokens or self.reasoning_tokens or 0
        counted = (self.prompt_tokens or 0) + completion
        beside = reasoning > completion or (self.total_tokens or 0) >= counted + reasoning
        return completion + reasoning if beside else completion

    def stats(self) -> NodeExecutionStats:
        cached = (self.prompt_tokens_details or _PromptDetails()).cached_tokens or 0
        return NodeExecutionStats(
            llm_call_count=1,
            # The API counts cached tokens among the prompt's, but they have their own price.
            input_token_count=max(0, (self.prompt_tokens or 0) - cached),
            cache_read_token_count=cached,
            output_token_count=self.output_tokens(),
        )


class _Chunk(_Wire):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    object: Any = None
    message: Any = None
    code: Any = None

    def raise_if_failed(self) -> None:
        if self.error:
            raise _reported(self.error)
        if self.object == "error":  # vLLM and Mistral put an error's fields at the top.
            raise _reported({"message": self.message, "code": self.code})


def _parse(event: str) -> _Chunk:
    try:
        return _Chunk.model_validate_json(event)
    except ValidationError:
        raise ValueError(
            f"The API sent something that is not a chat completion; check base_url: {event[:200]}"
        ) from None


async def _example_events() -> AsyncGenerator[str, None]:
    yield '{"choices": [{"delta": {"content": "Hel"}}]}'
    yield '{"choices": [{"delta": {"content": "lo"}, "finish_reason": "stop"}]}'
    yield '{"choices": [], "usage": {"prompt_tokens": 8, "completion_tokens": 2}}'
    yield "[DONE]"
