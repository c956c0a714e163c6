"""Counts tokens with tiktoken if it is installed and has its tables, and otherwise estimates."""

import logging
import math
import threading
from typing import Any

from blockhost.compat.json_text import dumps

DEFAULT_MODEL = "gpt-4o"
_DEFAULT_ENCODING = "o200k_base"
# tiktoken downloads a table on first use, with no time limit. The first count waits this long for
# it. If the table arrives later, it is used from then on.
_WAIT_SECONDS = 3.0
# What a chat format spends on marking where a message begins and ends.
_TOKENS_PER_MESSAGE = 3
_MEDIA_PARTS = {"image", "image_url", "input_image", "input_audio", "input_file", "file"}

_log = logging.getLogger("blockhost.tokens")
_encodings: dict[str, Any] = {}


def estimate_token_count_str(text: Any, *, model: str = DEFAULT_MODEL) -> int:
    """Counts the tokens of a text. Any other value is counted as JSON."""
    if not isinstance(text, str):
        text = dumps(text)
    if encoding := _encoding(model):
        return len(encoding.encode_ordinary(text))
    # English averages four characters a token. Other scripts come close to one.
    plain = len(text.encode("ascii", "ignore"))
    return math.ceil(plain / 4) + len(text) - plain


def estimate_token_count(messages: list[dict[str, Any]], *, model: str = DEFAULT_MODEL) -> int:
    """Counts the tokens of a chat history, with its tool calls but without images and files."""
    return sum(_TOKENS_PER_MESSAGE + _count(message, model) for message in messages)


def _count(value: Any, model: str) -> int:
    if isinstance(value, list):
        return sum(_count(part, model) for part in value)
    if not isinstance(value, dict):
        return 0 if value is None else estimate_token_count_str(value, model=model)
    if str(value.get("type")) in _MEDIA_PARTS:
        return 0
    return sum(
        estimate_token_count_str(item, model=model) if key == "input" else _count(item, model)
        for key, item in value.items()
        if key not in ("role", "type")
    )


def _encoding(model: str) -> Any:
    try:
        from tiktoken.model import encoding_name_for_model
    except ImportError:
        return None
    try:
        name = encoding_name_for_model(model)
    except KeyError:
        name = _DEFAULT_ENCODING
    if name not in _encodings:
        _encodings[name] = None
        loader = threading.Thread(target=_load, args=(name,), name="tiktoken", daemon=True)
        loader.start()
        loader.join(_WAIT_SECONDS)
    return _encodings[name]


def _load(name: str) -> None:
    import tiktoken

    try:
        _encodings[name] = tiktoken.get_encoding(name)
    except Exception as error:
        _log.warning("token counts are estimates: tiktoken could not load %s (%r)", name, error)
