"""Decides when two requests for a resource have equal arguments, and finds the secrets in them."""

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from inspect import BoundArguments
from typing import Any

from pydantic import BaseModel, SecretBytes, SecretStr

from blockhost.model.redaction import Redactor, secrets_of
from blockhost.model.secret_spellings import MIN_SECRET_LENGTH
from blockhost.sdk.block import Block
from blockhost.sdk.credentials import _BaseCredentials
from blockhost.sdk.values.wire_files import WireFile


def key_of(name: str, arguments: BoundArguments) -> Hashable:
    """Returns a value that is equal for equal arguments. `name` is the resource's, for errors."""
    try:
        return tuple(map(_frozen, arguments.arguments.values()))
    except TypeError as error:
        raise TypeError(
            f'resource "{name}" cannot compare its arguments: {error}. '
            "Pass credentials, or plain values such as text and numbers"
        ) from None


def _frozen(value: Any) -> object:
    if type(value) is str:
        return value
    if isinstance(value, _BaseCredentials):
        fields = vars(value)
        secrets = [field for field in fields.values() if type(field) is SecretStr]
        return type(value), value.id, *secrets, frozenset(fields.get("headers", {}).items())
    if isinstance(value, Block):
        raise TypeError("each run has a new instance of its block")
    if isinstance(value, WireFile):
        raise TypeError("an input's File is removed when its run ends")
    if (parts := _parts(value)) is not None:
        in_any_order = isinstance(value, Mapping | Set)
        return type(value), (frozenset if in_any_order else tuple)(map(_frozen, parts))
    hash(value)
    # Python takes 1, 1.0 and True for equal, and NaN for unequal to itself.
    return type(value), repr(value) if isinstance(value, float) else value


def _parts(value: Any) -> Iterable[Any] | None:
    """Returns what a container holds, or None if the value is no container."""
    if isinstance(value, list | tuple | Set):
        return value
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, BaseModel):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    return None


def secrets_in(arguments: BoundArguments, known: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the secrets in the arguments. Those in `known` are found within plain text too."""
    found = _secrets(arguments.arguments, known)
    return tuple(sorted({secret for secret in found if len(secret) >= MIN_SECRET_LENGTH}))


def _secrets(value: Any, known: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, _BaseCredentials):
        yield from secrets_of(value.model_dump())
    elif isinstance(value, SecretStr | SecretBytes):
        yield _text(value.get_secret_value())
    elif isinstance(value, str | bytes):
        text = _text(value)
        yield from (secret for secret in known if Redactor((secret,)).text(text) != text)
    else:
        for part in _parts(value) or ():
            yield from _secrets(part, known)


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")
