"""The catalogue as a file: what callers can see of each block, and nothing of the machine."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import msgspec

from blockhost._errors import ConfigError
from blockhost.contracts.shapes import Schema, canonical
from blockhost.model.catalog import Cost, Webhook
from blockhost.model.flatten import subschemas

FORMAT = "blockhost-catalog"
VERSION = 1
MAX_BYTES = 256 << 20
_REMEDY = "write it with `blockhost schema export --out FILE`"
_LEADING = ("title", "description", "type")


@dataclass(frozen=True)
class Credential:
    """A credential field. An empty list means any."""

    name: str
    required: bool
    providers: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    scopes: list[str] = field(default_factory=list)
    discriminator: str = ""
    discriminator_mapping: dict[str, str] = field(default_factory=dict)
    input_field: str = ""


@dataclass(frozen=True, kw_only=True)
class Contract:
    """What one block promises its callers."""

    name: str
    id: str
    description: str = ""
    categories: list[str] = field(default_factory=list)
    contributors: list[str] = field(default_factory=list)
    block_type: str = "STANDARD"
    disabled: bool = False
    is_sensitive_action: bool = False
    static_output: bool = False
    costs: list[Cost] = field(default_factory=list)
    credential_fields: list[Credential] = field(default_factory=list)
    webhook: Webhook | None = None
    """Missing for a block that is no trigger, and in every export of the first release."""
    schema_digest: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any]

    @property
    def pins(self) -> dict[str, Schema]:
        """The declared pins except `error`, which never arrives as an output."""
        declared = self.output_schema.get("properties", {})
        return {name: schema for name, schema in declared.items() if name != "error"}

    @property
    def references(self) -> dict[str, Credential]:
        """The credentials that are inputs of their own, by name."""
        return {each.name: each for each in self.credential_fields if not each.input_field}


@dataclass(frozen=True, order=True)
class Omission:
    """What failed to load. The cause is left out, since it names the machine's paths."""

    file: str
    block: str = ""


@dataclass(frozen=True)
class Export:
    blocks: list[Contract]
    """In order of name."""
    load_failures: list[Omission] = field(default_factory=list)


def from_messages(blocks: Iterable[Any], failures: Iterable[Any]) -> Export:
    """Builds an export from the proto's Block and LoadFailure messages."""
    omissions = {Omission(Path(failure.path).name, failure.block) for failure in failures}
    return Export(sorted(map(_contract, blocks), key=lambda block: block.name), sorted(omissions))


def _contract(block: Any) -> Contract:
    return Contract(
        name=block.name,
        id=block.id,
        description=block.description,
        categories=sorted(block.categories),
        contributors=list(block.contributors),
        block_type=block.block_type,
        disabled=block.disabled,
        is_sensitive_action=block.is_sensitive_action,
        static_output=block.static_output,
        costs=[
            Cost(cost.amount, cost.type, _sorted(json.loads(cost.filter_json)), cost.divisor)
            for cost in block.costs
        ],
        credential_fields=[
            Credential(
                name=each.name,
                required=each.required,
                providers=sorted(each.providers),
                types=sorted(each.types),
                scopes=sorted(each.scopes),
                discriminator=each.discriminator,
                discriminator_mapping=_sorted(each.discriminator_mapping),
                input_field=each.input_field,
            )
            for each in block.credential_fields
        ],
        webhook=_webhook(block.webhook) if block.HasField("webhook") else None,
        schema_digest=block.schema_digest,
        input_schema=_in_order(json.loads(block.input_schema_json)),
        output_schema=_in_order(json.loads(block.output_schema_json)),
    )


def _webhook(message: Any) -> Webhook:
    return Webhook(*(getattr(message, each.name) for each in fields(Webhook)))


def _sorted(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: mapping[key] for key in sorted(mapping)}


def _in_order(schema: dict[str, Any]) -> dict[str, Any]:
    """Sorts keywords, and the lists that may come from a Python set. Fields keep their order."""
    for node in subschemas(schema):
        for key in ("enum", "required", "credentials_provider", "credentials_types"):
            if isinstance(node.get(key), list):
                node[key] = sorted(node[key], key=_numbers_first)
        for key in [*(key for key in _LEADING if key in node), *sorted(node.keys() - _LEADING)]:
            node[key] = node.pop(key)
    return schema


def _numbers_first(value: Any) -> tuple[int, Any]:
    return (0, value) if type(value) in (int, float) else (1, canonical(value))


def dumps(export: Export) -> str:
    document = {"format": FORMAT, "version": VERSION, **vars(export)}
    return json.dumps(document, default=_set_fields, indent=2, ensure_ascii=False) + "\n"


def _set_fields(item: object) -> dict[str, Any]:
    return {name: value for name, value in vars(item).items() if value is not None}


def read(path: Path) -> Export:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}", _REMEDY) from None
    try:
        return loads(data)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise ConfigError(f"{path} is not a schema export: {cause}", _REMEDY) from None


def loads(data: bytes) -> Export:
    """Reads UTF-8, UTF-16 or UTF-32, with a BOM or without: PowerShell's `>` writes UTF-16."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    if not data.strip():
        raise ValueError("it is empty")
    document = json.loads(data)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it lacks "format": "{FORMAT}"')
    if document.get("version") != VERSION:
        found = canonical(document.get("version"))
        raise ValueError(f"it has version {found}, and this blockhost reads version {VERSION}")
    json.dumps(document, allow_nan=False, ensure_ascii=False).encode()  # NaN, lone surrogates
    export = msgspec.convert(document, Export)
    _check(export.blocks)
    return Export(sorted(export.blocks, key=lambda block: block.name), export.load_failures)


def _check(blocks: list[Contract]) -> None:
    import jsonschema_rs

    # Use the validator's built-in copy of the 2020-12 rules, whatever `$schema` says.
    rules = jsonschema_rs.validator_for({"$ref": "https://json-schema.org/draft/2020-12/schema"})
    claimed: set[tuple[str, str]] = set()
    for block in blocks:
        for claim in (("name", block.name), ("id", block.id)):
            if claim in claimed:
                raise ValueError(f"two blocks have the {claim[0]} {canonical(claim[1])}")
            claimed.add(claim)
        for key in ("input_schema", "output_schema"):
            for fault in rules.iter_errors(getattr(block, key)):
                where = "".join(f"/{step}" for step in fault.instance_path)
                raise ValueError(f"{block.name}: {key}{where} is not valid JSON Schema")
