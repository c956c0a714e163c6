"""Keeps the model from naming a credential, and from learning which one a tool uses.

Secrets never come here, because the host redacts them. This module is about credentials' ids.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from blockhost.model.flatten import Schema
from blockhost.v1 import blockhost_pb2 as pb

ID_KEY = "_credentials_id"
"""The key under which an input with an automatic credential names it."""


def credential_keys(block: pb.Block, input_schema: Schema) -> set[str]:
    """Returns the keys of the input that stand for credentials, under any of their names."""
    names = {each.name for each in block.credential_fields if not each.input_field}
    properties = input_schema.get("properties", {}).items()
    aliases = {k for k, v in properties if isinstance(v, dict) and "credentials_provider" in v}
    return names | aliases if names else names


def named_credential(block: pb.Block, input_schema: Schema, arguments: Mapping[str, Any]) -> str:
    """Returns the place where these arguments try to name a credential, or ""."""
    for key in sorted(credential_keys(block, input_schema) & arguments.keys()):
        return key
    for key in filter(None, (each.input_field for each in block.credential_fields)):
        if isinstance(value := arguments.get(key), dict) and ID_KEY in value:
            return f"{key}.{ID_KEY}"
    return ""


def without_id_keys(value: Any) -> Any:
    """Returns a copy of a JSON value in which no object has `ID_KEY`."""
    if isinstance(value, dict):
        return {key: without_id_keys(each) for key, each in value.items() if key != ID_KEY}
    return [without_id_keys(each) for each in value] if isinstance(value, list) else value


def without_ids(text: str, ids: Iterable[str]) -> str:
    """Masks the ids in a message. An id such as "github" stays where it is part of a host name."""
    choices = "|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
    if not choices:
        return text
    return re.sub(rf"(?<![\w.-])(?:{choices})(?![\w-]|\.\w)", "[CREDENTIAL]", text)
