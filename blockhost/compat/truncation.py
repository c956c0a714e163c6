"""Shortens values and log lines by cutting out their middle."""

import logging
from collections.abc import Mapping
from typing import Any


def cut_middle(text: str, limit: int) -> str:
    """Keeps `limit` characters from the two ends of the text, and puts a marker between them."""
    limit = max(limit, 0)
    if len(text) <= limit:
        return text
    tail = limit // 2
    return (
        f"{text[: limit - tail]}… ({len(text) - limit} characters cut) …{text[len(text) - tail :]}"
    )


def truncate(value: Any, size_limit: int) -> Any:
    """Cuts strings and lists, at any depth, until the value prints in about `size_limit`."""
    if isinstance(value, str):
        return cut_middle(value, size_limit)
    shortened, characters = value, max(size_limit, 1)
    while len(str(shortened)) > size_limit and characters:
        shortened = _shorten(value, characters, max(characters // 8, 2))
        characters = characters * 3 // 4
    return shortened


def _shorten(value: Any, characters: int, items: int) -> Any:
    if isinstance(value, str):
        # The marker can be longer than what it replaces.
        return min(value, cut_middle(value, characters), key=len)
    if isinstance(value, dict):
        return {key: _shorten(item, characters, items) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if len(value) <= items + 1:
        return [_shorten(item, characters, items) for item in value]
    tail = items // 2
    return [
        *_shorten(value[: items - tail], characters, items),
        f"… ({len(value) - items} items cut) …",
        *_shorten(value[-tail:], characters, items),
    ]


class TruncatedLogger:
    """Logs with a prefix and a bounded length. Keywords are appended to the message."""

    def __init__(
        self,
        logger: logging.Logger,
        prefix: str = "",
        metadata: Mapping[str, Any] | None = None,
        max_length: int = 1000,
    ) -> None:
        self.logger = logger
        self.prefix = prefix
        self.metadata = dict(metadata or {})
        self.max_length = max_length

    def debug(self, message: object, /, **extra: Any) -> None:
        self._log(logging.DEBUG, message, extra)

    def info(self, message: object, /, **extra: Any) -> None:
        self._log(logging.INFO, message, extra)

    def warning(self, message: object, /, **extra: Any) -> None:
        self._log(logging.WARNING, message, extra)

    def error(self, message: object, /, **extra: Any) -> None:
        self._log(logging.ERROR, message, extra)

    def exception(self, message: object, /, **extra: Any) -> None:
        self._log(logging.ERROR, message, {"exc_info": True, **extra})

    def _log(self, level: int, message: object, extra: dict[str, Any]) -> None:
        if not self.logger.isEnabledFor(level):
            return
        exc_info = extra.pop("exc_info", None)
        text = " ".join(str(part) for part in (self.prefix, message, extra) if part not in ("", {}))
        self.logger.log(
            level,
            cut_middle(text, self.max_length),
            exc_info=exc_info,
            extra={"json_fields": self.metadata | extra},
            stacklevel=3,
        )
