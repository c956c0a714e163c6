"""`compress_context`: makes a chat history fit a token budget by cutting and dropping."""

import copy
from dataclasses import dataclass
from typing import Any

from blockhost.compat.tokens import DEFAULT_MODEL, estimate_token_count, estimate_token_count_str
from blockhost.compat.truncation import cut_middle

Message = dict[str, Any]

_DEFAULT_TARGET = 120_000
# These keys hold prose. A tool call's arguments are JSON, which a cut would break.
_TEXT_KEYS = ("content", "text", "output")
_INSTRUCTIONS = ("system", "developer")


@dataclass
class CompressResult:
    messages: list[Message]
    token_count: int
    was_compacted: bool
    error: str | None = None
    original_token_count: int = 0
    messages_summarized: int = 0
    messages_dropped: int = 0


async def compress_context(
    messages: list[Message],
    target_tokens: int | None = None,
    *,
    model: str = DEFAULT_MODEL,
    client: object = None,
    keep_recent: int = 15,
    reserve: int = 2048,
    start_cap: int = 8192,
    floor_cap: int = 128,
) -> CompressResult:
    """Returns a copy of the history that fits `target_tokens - reserve`, or has `error` set.

    Long texts lose their middle, down to `floor_cap` tokens, and then old turns are dropped.
    Instructions, the first turn and the last are cut last and never dropped. Nothing is
    summarised, so `client` is not used.
    """
    budget = (_DEFAULT_TARGET if target_tokens is None else target_tokens) - reserve
    history = _History(copy.deepcopy(messages), model, budget)
    original = history.tokens
    turns = history.turns
    middle = [turn for turn in turns[1:-1] if turn.messages[0].get("role") not in _INSTRUCTIONS]
    old = [turn for turn in middle if turn.end <= len(messages) - keep_recent]
    history.cut(old, start_cap, floor_cap)
    history.cut(middle, start_cap, floor_cap)
    # Dropping is pointless while one of the turns that stay is too long by itself.
    history.cut(
        [turn for turn in turns if turn.tokens > budget], start_cap, max(budget // 2, floor_cap)
    )
    history.drop(middle)
    history.cut(turns, start_cap, floor_cap)
    kept = [message for turn in turns for message in turn.messages]
    error = f"the history still has {history.tokens} tokens, and the budget is {budget}"
    return CompressResult(
        messages=kept,
        token_count=history.tokens,
        was_compacted=kept != messages,
        error=error if kept and history.tokens > budget else None,
        original_token_count=original,
        messages_dropped=len(messages) - len(kept),
    )


@dataclass
class _Turn:
    """A message and the tool results that answer it. Providers refuse one without the other."""

    messages: list[Message]
    end: int
    tokens: int


class _History:
    def __init__(self, messages: list[Message], model: str, budget: int) -> None:
        self._model = model
        self._budget = budget
        self.turns: list[_Turn] = []
        for index, message in enumerate(messages):
            if not index or not _continues(messages[index - 1], message):
                self.turns.append(_Turn([], 0, 0))
            self.turns[-1].messages.append(message)
            self.turns[-1].end = index + 1
        self.tokens = 0
        for turn in self.turns:
            self._recount(turn)

    def cut(self, turns: list[_Turn], cap: int, floor: int) -> None:
        while self.tokens > self._budget:
            cap = max(cap, floor, 1)
            for turn in turns:
                if turn.tokens > cap and self.tokens > self._budget:
                    self._cut_texts(turn.messages, cap)
                    self._recount(turn)
            if cap <= max(floor, 1):
                return
            cap //= 2

    def drop(self, turns: list[_Turn]) -> None:
        for turn in turns:
            if self.tokens > self._budget:
                turn.messages = []
                self._recount(turn)

    def _recount(self, turn: _Turn) -> None:
        before, turn.tokens = turn.tokens, estimate_token_count(turn.messages, model=self._model)
        self.tokens += turn.tokens - before

    def _cut_texts(self, parts: list[Any], cap: int) -> None:
        for part in parts:
            for key in _TEXT_KEYS if isinstance(part, dict) else ():
                value = part.get(key)
                if isinstance(value, list):
                    self._cut_texts(value, cap)
                elif isinstance(value, str):
                    tokens = estimate_token_count_str(value, model=self._model)
                    if tokens > cap:
                        part[key] = min(
                            value, cut_middle(value, len(value) * cap // tokens), key=len
                        )


def _continues(previous: Message, message: Message) -> bool:
    """Returns whether the message belongs to the same turn as the previous one.

    This understands OpenAI's chat and Responses formats, and Anthropic's.
    """
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    return (
        message.get("role") == "tool"
        or message.get("type") == "function_call_output"
        or previous.get("type") in ("function_call", "reasoning")
        or any(isinstance(part, dict) and part.get("type") == "tool_result" for part in parts)
    )
