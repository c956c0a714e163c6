"""Describes a block class as plain data."""

import inspect
import json
from collections.abc import Iterable
from enum import Enum
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from blockhost.discovery.classes import BlockClass
from blockhost.discovery.explain import UnusableBlock
from blockhost.discovery.fixture_inputs import fixture_inputs
from blockhost.model.catalog import BlockDescription, Cost, CredentialField, Webhook
from blockhost.model.digest import schema_digest
from blockhost.model.text import printable
from blockhost.sdk.block import Block, BlockCategory
from blockhost.sdk.limits import declared_limits
from blockhost.sdk.pricing import costs_of
from blockhost.sdk.resources.usage import eager_for
from blockhost.sdk.schema import BlockSchema
from blockhost.sdk.time_limit import time_limit
from blockhost.sdk.values.encoding import to_jsonable
from blockhost.sdk.values.wire_schema import input_schema, output_schema

# A gRPC client refuses a response over 4 MiB. The rest is room for the response's other fields.
_MAX_BYTES = (4 << 20) - (64 << 10)


def describe(cls: BlockClass, module: str, path: str, line: int) -> BlockDescription:
    """Makes one instance and describes it. Raises what the constructor raises, or UnusableBlock."""
    block = _build(cls)
    inputs = _plain(input_schema(block.input_schema))
    outputs = _plain(output_schema(block.output_schema))
    description = BlockDescription(
        id=_text(block.id),
        name=cls.__name__,
        description=_text(block.description or ""),
        categories=sorted(category.name for category in block.categories),
        block_type=block.block_type.name,
        input_schema=inputs,
        output_schema=outputs,
        schema_digest=schema_digest(inputs, outputs),
        credential_fields=credential_fields(block.input_schema),
        costs=[
            Cost(int(c.cost_amount), c.cost_type.name, _filter(c.cost_filter), int(c.cost_divisor))
            for c in costs_of(block)
        ],
        contributors=[_text(getattr(who, "name", who)) for who in block.contributors or ()],
        static_output=bool(block.static_output),
        is_sensitive_action=bool(block.is_sensitive_action),
        disabled=bool(block.disabled),
        exclusive=bool(block.exclusive),
        module=module,
        path=path,
        line=line,
        has_eager_resource=bool(eager_for(cls)),
        webhook=_webhook(block),
        limits=replace(declared_limits(cls), timeout=time_limit(block)),
    )
    _check_size(description)
    return replace(description, fixture_inputs=fixture_inputs(block))


def _build(cls: BlockClass) -> Block[Any, Any]:
    if inspect.isabstract(cls):
        missing = ", ".join(f"`{name}`" for name in sorted(cls.__abstractmethods__))
        raise UnusableBlock(
            f"does not define {missing}; end its name in Base if it is a base class"
        )
    block = cls()
    if not hasattr(block, "id") or not block.id:
        raise UnusableBlock(
            'has no id; call super().__init__(id="...") with a UUID that never changes'
        )
    if not isinstance(block.id, str):
        raise UnusableBlock(f"its id is of type {type(block.id).__name__}; write it as a string")
    for name in ("input_schema", "output_schema"):
        schema = getattr(block, name)
        if not (isinstance(schema, type) and issubclass(schema, BlockSchema)):
            raise UnusableBlock(
                f"its {name} must be a subclass of BlockSchemaInput or BlockSchemaOutput"
            )
    if not all(isinstance(category, BlockCategory) for category in block.categories):
        raise UnusableBlock(
            "its categories must be members of BlockCategory, as in {BlockCategory.TEXT}"
        )
    return block


def _webhook(block: Block[Any, Any]) -> Webhook | None:
    config = block.webhook_config
    if config is None:
        return None
    return Webhook(
        provider=_text(config.provider),
        webhook_type=_text(config.webhook_type),
        resource_format=_text(getattr(config, "resource_format", "")),
        event_filter_input=_text(config.event_filter_input),
        event_format=_text(config.event_format),
    )


def credential_fields(schema: type[BlockSchema]) -> list[CredentialField]:
    """Describes each credential that a block with this input schema takes."""
    fields = []
    for name, info in schema.get_credentials_fields_info().items():
        input_field = info.input_field_name if info.is_auto_credential else None
        mapping = info.discriminator_mapping or {}
        fields.append(
            CredentialField(
                name=name,
                providers=_texts(info.provider),
                types=_texts(info.supported_types),
                scopes=_texts(info.required_scopes or ()),
                required=_is_required(schema, input_field or name),
                discriminator=info.discriminator or "",
                discriminator_mapping=dict(sorted((_text(k), _text(mapping[k])) for k in mapping)),
                discriminator_default=_default_of(schema, info.discriminator),
                input_field=input_field or "",
            )
        )
    return fields


def _is_required(schema: type[BlockSchema], name: str) -> bool:
    field = schema.model_fields.get(name)
    return field.is_required() if field else name in schema.jsonschema().get("required", ())


def _default_of(schema: type[BlockSchema], name: str | None) -> str | None:
    field = schema.model_fields.get(name or "")
    if field is None or field.is_required():
        return None
    default = field.get_default(call_default_factory=True, validated_data={})
    return None if default is None else _text(default)


def _text(value: object) -> str:
    """Returns the value as a plain `str`.

    Unpickling a subclass of `str` would import the block's module into the parent process.
    """
    return printable(str(value.value if isinstance(value, Enum) else value))


def _texts(values: Iterable[object]) -> list[str]:
    return sorted(map(_text, values))


def _filter(cost_filter: dict[str, Any]) -> dict[str, Any]:
    return _plain(to_jsonable(cost_filter))


def _plain(value: dict[str, Any]) -> dict[str, Any]:
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise UnusableBlock(f"its schemas or costs have no JSON form: {error}") from None
    plain: dict[str, Any] = json.loads(text)
    return plain


def _fields_of(record: object) -> dict[str, Any]:
    return asdict(record) if isinstance(record, Struct) else vars(record)


def _check_size(description: BlockDescription) -> None:
    size = len(json.dumps(description, default=_fields_of, ensure_ascii=False).encode())
    if size > _MAX_BYTES:
        raise UnusableBlock(
            f"its description and schemas take {size / (1 << 20):.1f} MiB, and a response is "
            "limited to 4 MiB; shorten long defaults and enums"
        )
