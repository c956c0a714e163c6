"""Takes the inputs of a block's fixture for the browser page, without any secret in them."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from pydantic import BaseModel, SecretStr

from blockhost.sdk.block import Block
from blockhost.sdk.fields import BlockSecret
from blockhost.sdk.values.core_schemas import core_schema_of
from blockhost.sdk.values.encoding import Encoding
from blockhost.sdk.values.secret_inputs import SecretFinder

# The front keeps every block's fixture in memory, also when it serves no page.
_MAX_BYTES, _MAX_INPUTS = 256 << 10, 5
# A shorter secret would be found by chance in unrelated text.
_MIN_SOUGHT_WITHIN = 6
# A secret within a model is encoded as one of these, which is of no use as an input.
_MASKS = (str(SecretStr("any")), BlockSecret.STR)
_ENCODING = Encoding(for_wire=True, declared_bytes=True)
_dump = msgspec.json.Encoder(decimal_format="number").encode


def fixture_inputs(block: Block[Any, Any]) -> str:
    """Returns the first few of the fixture's inputs as a JSON array.

    A fixture that is malformed or too large gives an empty array, and the block still loads.
    """
    try:
        given: Any = [] if block.test_input is None else block.test_input
        inputs = given if isinstance(given, list | tuple) else [given]
        encoded = _dump([_public_part(block, dict(data)) for data in inputs[:_MAX_INPUTS]])
    except Exception:  # Encoding a value may call the block's own code.
        return "[]"
    return encoded.decode() if len(encoded) <= _MAX_BYTES else "[]"


def _public_part(block: Block[Any, Any], data: dict[str, Any]) -> dict[str, Any]:
    """Returns the input without its credentials, its secrets and what has no JSON form."""
    schema = block.input_schema
    secrets = {
        *_MASKS,
        *SecretFinder(core_schema_of(schema)).texts(data),
        *_secrets_within(block.test_credentials),
        *_secrets_within(data),
    }
    credentials = schema.get_credentials_fields()
    fields = {}
    for name, value in data.items():
        if name not in credentials:
            try:
                fields[name] = _ENCODING.plain(value)
            except ValueError:  # A local `File`, for one.
                continue
    public: dict[str, Any] = _without(fields, secrets)
    return public


def _secrets_within(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel):
        yield from _secrets_within(vars(value))
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _secrets_within(item)


def _without(value: Any, secrets: set[str]) -> Any:
    if isinstance(value, dict):
        return {
            key: _without(item, secrets)
            for key, item in value.items()
            if key != "_credentials_id" and not _is_secret(item, secrets)
        }
    if isinstance(value, list):
        return [_without(item, secrets) for item in value if not _is_secret(item, secrets)]
    return value


def _is_secret(value: object, secrets: set[str]) -> bool:
    if isinstance(value, dict | list):
        return False
    text = str(value)
    return text in secrets or any(len(s) >= _MIN_SOUGHT_WITHIN and s in text for s in secrets)
