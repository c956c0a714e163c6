"""Block descriptions as plain data. The front process uses these, so no pydantic here."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class CredentialField:
    """One credential that a block takes. An empty list means any."""

    name: str
    """The keyword under which `run` receives it."""
    providers: list[str]
    types: list[str]
    scopes: list[str]
    required: bool
    discriminator: str = ""
    """The input that selects the provider, or with no mapping, the URL that a host must match."""
    discriminator_mapping: dict[str, str] = field(default_factory=dict)
    discriminator_default: str | None = None
    input_field: str = ""
    """Set for an automatic credential: the input whose `_credentials_id` names it."""


@dataclass(frozen=True)
class Cost:
    amount: int
    type: str
    """A member name of `BlockCostType`, such as `RUN`."""
    filter: dict[str, Any]
    divisor: int


@dataclass(frozen=True)
class BlockDescription:
    id: str
    name: str
    description: str
    categories: list[str]
    block_type: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any]
    schema_digest: str
    credential_fields: list[CredentialField]
    costs: list[Cost]
    contributors: list[str]
    static_output: bool
    is_sensitive_action: bool
    disabled: bool
    exclusive: bool
    module: str
    """The module to import for the class called `name`."""
    path: str
    line: int


@dataclass(frozen=True)
class LoadFailure:
    path: str
    line: int
    """0 when unknown."""
    block: str
    """Empty when the whole file failed."""
    message: str


@dataclass(frozen=True)
class Source:
    """A module's text as discovery saw it, so that a later import cannot see another."""

    path: str
    text: bytes
    is_package: bool
    listed: bool = True
    """False for a module outside the paths, which is here because one inside imports it."""
    fatal: LoadFailure | None = None
    """Set when importing it hung or ended the process. It is never executed again."""
    broken: bool = False
    """Importing it failed, in whatever way."""
    failed_blocks: frozenset[str] = frozenset()
    """The names of its block classes that could not be loaded, and are not served."""
    has_duplicate: bool = False
    """Whether one of its blocks has the same id or name as another block."""


@dataclass(frozen=True)
class Catalog:
    blocks: list[BlockDescription]
    """Sorted by name."""
    failures: list[LoadFailure]
    roots: list[str]
    sources: dict[str, Source]
    """By module name. The top-level `__init__.py` files are `backend.blocks#0`, `#1` and so on."""
