"""Turns pydantic's errors into violations, which have a JSON Pointer and quote no secret."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, get_args

from pydantic_core import ErrorDetails
from pydantic_core.core_schema import ErrorType

from blockhost.model.redaction import MASK
from blockhost.model.suggestions import close_matches
from blockhost.model.text import excerpt
from blockhost.model.violations import MAX_VIOLATIONS, Violation, pointer

_MAX_MESSAGE = 1000
_MAX_SECRETS_SOUGHT = 1000
# Pydantic's own wording never repeats the input, except in these.
_QUOTING = {"value_error", "assertion_error", "union_tag_invalid", "uuid_parsing"}
_NEVER_QUOTING = frozenset(get_args(ErrorType)) - _QUOTING


def from_errors(
    errors: Iterable[ErrorDetails], data: Any, mask: Callable[[str], str]
) -> list[Violation]:
    """Returns one violation for each path. The errors of a union's members are joined."""
    messages: dict[str, dict[str, None]] = {}
    for error in errors:
        path = pointer(_locate(error, data))
        if path not in messages and len(messages) == MAX_VIOLATIONS:
            break
        message = error["msg"]
        if error["type"] not in _NEVER_QUOTING:
            message = mask(message.removeprefix("Value error, "))
        messages.setdefault(path, {})[message] = None
    return [
        Violation(path, excerpt(", or: ".join(texts), _MAX_MESSAGE) or "Invalid value")
        for path, texts in messages.items()
    ]


def without_secrets(message: str, secrets: list[str]) -> str:
    if len(secrets) > _MAX_SECRETS_SOUGHT:
        return "Invalid value (the reason is withheld, since it may quote a secret)"
    forms = {
        form
        for secret in secrets
        for form in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1])
        if form in message
    }
    for form in sorted(forms, key=len, reverse=True):
        # A placeholder keeps a short secret from matching inside the mask.
        message = message.replace(form, "\0")
    return message.replace("\0", MASK)


def suggestion(name: object, known: Collection[str]) -> str:
    """Returns a hint about what to write instead of an unknown name."""
    by_spelling = {candidate.lower(): candidate for candidate in known}
    near = close_matches(excerpt(name).lower(), by_spelling, n=1, cutoff=0.5)
    if near:
        return f'did you mean "{by_spelling[near[0]]}"?'
    return f"the known ones are {excerpt(', '.join(known))}" if known else "there are none"


def _locate(error: ErrorDetails, data: Any) -> list[object]:
    """Returns the keys and indexes in an error's location.

    Pydantic mixes them with the labels of union members, and a label such as "text" may well be
    a key too. The right reading is the one that leads to the value that the error is about.
    """
    location = error["loc"]
    tail = location[-1:] if error["type"].startswith("missing") else ()
    steps = location[: len(location) - len(tail)]
    exact = _path_to(error["input"], data, steps, set())
    return [*(_follow(data, steps) if exact is None else exact), *tail]


def _path_to(
    target: Any, value: Any, steps: Sequence[Any], tried: set[tuple[int, int]]
) -> list[object] | None:
    if not steps:
        return [] if value is target else None
    if (id(value), len(steps)) in tried:
        return None
    tried.add((id(value), len(steps)))
    if _has(value, steps[0]):
        rest = _path_to(target, value[steps[0]], steps[1:], tried)
        if rest is not None:
            return [steps[0], *rest]
    return _path_to(target, value, steps[1:], tried)


def _follow(value: Any, steps: Sequence[Any]) -> list[object]:
    """Returns the likeliest path, for an error about a value that a validator has replaced."""
    path = []
    for step in steps:
        if _has(value, step):
            path.append(step)
            value = value[step]
    return path


def _has(value: Any, step: Any) -> bool:
    if isinstance(value, dict):
        return step in value
    return isinstance(value, list | tuple) and isinstance(step, int) and 0 <= step < len(value)


class Sample:
    """The first values of an input, few enough that all their faults can be listed."""

    def __init__(self, data: dict[str, Any], size: int) -> None:
        self._left = size
        self._cut: set[int] = set()
        self.data = self._copy(data)

    def is_genuine(self, error: ErrorDetails) -> bool:
        """Returns False if sampling may have caused the error, as by making a list too short."""
        return id(error["input"]) not in self._cut

    def _copy(self, value: Any) -> Any:
        self._left -= 1
        if type(value) not in (dict, list):
            return value
        entries = {}
        for key, item in value.items() if type(value) is dict else enumerate(value):
            if self._left <= 0:
                break
            entries[key] = self._copy(item)
        copy = entries if type(value) is dict else list(entries.values())
        if self._left <= 0:
            self._cut.add(id(copy))
        return copy
