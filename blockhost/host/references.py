"""Finds which credentials a request names, and what its input says about them."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from blockhost.model.catalog import BlockDescription, CredentialField
from blockhost.model.outcome import ErrorCode, Failure, RunFailed
from blockhost.model.violations import Violation, pointer, summarize

# No reference, model name or URL is this long. A longer one is rejected unread.
_MAX_VALUE_BYTES = 64 * 1024
_ABSENT = msgspec.Raw(b"null")


class Reference(NamedTuple):
    field: CredentialField
    id: str
    choice: str | None
    """The value of the field's discriminator."""


class _File(msgspec.Struct):
    """An input that carries an automatic credential. The rest of it may be large."""

    id: Any = msgspec.field(default=None, name="_credentials_id")


def input_matters(block: BlockDescription, text: str) -> bool:
    """Returns False only if nothing in the input can name a credential or narrow the choice."""
    for field in block.credential_fields:
        if field.discriminator or field.input_field or field.name in text:
            return True
    return "\\u" in text  # A key may be spelt with escapes.


def references(block: BlockDescription, given: Mapping[str, str], text: str) -> list[Reference]:
    fields = block.credential_fields
    for name in given:
        if all(field.name != name for field in fields):
            known = ", ".join(f'"{field.name}"' for field in fields) or "none"
            raise invalid_input(
                name[:100], f"the block has no such credential field; it has {known}"
            )
    values = _peek(text, tuple(key for field in fields for key in _keys(field)))
    found = []
    for field in fields:
        key = field.input_field or field.name
        in_input, named = _id_in_input(field, values[key]), given.get(field.name)
        if in_input and named and in_input != named:
            raise invalid_input(key, "the input and the request name different credentials")
        if chosen := named or in_input:
            found.append(Reference(field, chosen, _choice(field, values)))
        elif field.required and not field.input_field:
            raise invalid_input(key, "a credential is required; name its id in `credentials`")
    return found


def _keys(field: CredentialField) -> tuple[str, ...]:
    key = field.input_field or field.name
    return (key, field.discriminator) if field.discriminator else (key,)


def _peek(text: str, keys: tuple[str, ...]) -> dict[str, msgspec.Raw]:
    """Returns the text of these keys' values. The rest is not built, however large it is."""
    decoder, unique = _decoder(keys)
    try:
        found = decoder.decode(text if text and not text.isspace() else "{}")
    except msgspec.ValidationError:
        raise invalid_input(None, "it must be a JSON object") from None
    except msgspec.DecodeError as error:
        raise invalid_input(None, str(error)) from None
    except RecursionError:
        raise invalid_input(None, "it is nested deeper than the limit of 128 levels") from None
    return dict(zip(unique, msgspec.structs.astuple(found), strict=True))


@functools.lru_cache(maxsize=1024)
def _decoder(keys: tuple[str, ...]) -> tuple["msgspec.json.Decoder[Any]", tuple[str, ...]]:
    unique = tuple(dict.fromkeys(keys))
    names = {f"key{n}": key for n, key in enumerate(unique)}
    fields = [(name, msgspec.Raw, _ABSENT) for name in names]
    return msgspec.json.Decoder(msgspec.defstruct("Input", fields, rename=names)), unique


def _small(key: str, raw: msgspec.Raw) -> Any:
    if raw is _ABSENT:
        return None
    if len(raw) > _MAX_VALUE_BYTES:
        raise invalid_input(key, f"it is longer than {_MAX_VALUE_BYTES} bytes")
    try:
        return msgspec.json.decode(raw)
    except (msgspec.DecodeError, RecursionError):
        raise invalid_input(key, "it is not a value that this field takes") from None


def _id_in_input(field: CredentialField, raw: msgspec.Raw) -> str | None:
    if field.input_field:
        try:
            found = msgspec.json.decode(raw, type=_File).id
        except (msgspec.DecodeError, RecursionError):
            return None
    else:
        reference = _small(field.name, raw)
        if not isinstance(reference, dict | None):
            raise invalid_input(field.name, 'a credential is named as {"id": "CREDENTIAL-ID"}')
        found = reference and reference.get("id")
    if found and not isinstance(found, str):
        raise invalid_input(field.input_field or field.name, "a credential's id is a string")
    return found or None


def _choice(field: CredentialField, values: dict[str, msgspec.Raw]) -> str | None:
    if not field.discriminator:
        return None
    value = _small(field.discriminator, values[field.discriminator])
    choice = field.discriminator_default if value is None else str(value)
    if field.discriminator_mapping and choice not in field.discriminator_mapping:
        options = ", ".join(list(field.discriminator_mapping)[:50])
        raise invalid_input(
            field.discriminator, f"it selects the provider and must be one of {options}"
        )
    return choice


def invalid_input(key: str | None, problem: str) -> RunFailed:
    violations = [Violation(pointer([] if key is None else [key]), problem)]
    message = f"Invalid input: {summarize(violations)}"
    return RunFailed(Failure(ErrorCode.INVALID_INPUT, message, violations=violations))
