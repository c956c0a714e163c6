"""The catalogue: what discovery found out about the blocks, as plain data."""

from dataclasses import dataclass
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from blockhost.model.config_file import DEFAULT_ENVIRONMENT
from blockhost.model.limits import NO_LIMITS, Limits
from blockhost.model.text import printable


class CredentialField(Struct, frozen=True):
    """One credential that a block takes. An empty list of providers or types allows any."""

    name: str
    """The keyword under which `run` receives it."""
    providers: list[str]
    types: list[str]
    scopes: list[str]
    required: bool
    discriminator: str = ""
    """The input whose value selects the provider from `discriminator_mapping`.

    Without a mapping, that input is a URL, which a host-scoped credential has to match.
    """
    discriminator_mapping: dict[str, str] = field(default_factory=dict)
    discriminator_default: str | None = None
    input_field: str = ""
    """For an automatic credential, the input that names it under the key `_credentials_id`."""


# This and `Webhook` are dataclasses, like the rest of the exported contracts that hold them too.
@dataclass(frozen=True)
class Cost:
    """One entry of a block's price list, in credits."""

    amount: int
    type: str
    """A member name of `BlockCostType`, such as `RUN`."""
    filter: dict[str, Any]
    divisor: int


@dataclass(frozen=True)
class Webhook:
    """The events that start a trigger. The proto's message of this name describes the fields."""

    provider: str
    webhook_type: str
    resource_format: str
    event_filter_input: str
    event_format: str


class BlockDescription(Struct, frozen=True):
    """All that the front knows about one block."""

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
    """The module that holds the block's class, whose name is `name`."""
    path: str
    line: int
    has_eager_resource: bool
    environment: str = DEFAULT_ENVIRONMENT
    webhook: Webhook | None = None
    limits: Limits = NO_LIMITS
    """Discovery gives those that the block declares, and the host those that apply."""
    fixture_inputs: str = "[]"
    """The inputs of the block's fixture as a JSON array, without secrets, for the browser page."""


class LoadFailure(Struct, frozen=True):
    """Why a file, or one block in it, is not served."""

    path: str
    line: int
    """The line number, or 0 when it is unknown."""
    block: str
    """The block's name, or "" when the whole file failed."""
    message: str


def environment_failure(name: str, path: str, cause: str) -> LoadFailure:
    """Returns the load failure of a path whose whole environment has failed."""
    return LoadFailure(printable(path), 0, "", printable(f'environment "{name}" failed: {cause}'))


class Source(Struct, frozen=True):
    """A module's text as discovery read it. Workers import this text, and not the file on disk."""

    path: str
    text: bytes
    is_package: bool
    listed: bool = True
    """False if the module lies outside the given paths, and a module inside them imports it."""
    fatal: LoadFailure | None = None
    """Set if importing the module hung or ended the process. It is then never executed again."""
    broken: bool = False
    """Whether importing the module failed, for any reason."""
    failed_blocks: frozenset[str] = frozenset()
    """The names of its block classes that could not be loaded, and are not served."""
    has_duplicate: bool = False
    """Whether one of its blocks has the same id or name as another block."""


class Catalog(Struct, frozen=True):
    """The blocks that a host serves, and the text of the modules that define them."""

    blocks: list[BlockDescription]
    """The served blocks, sorted by name."""
    failures: list[LoadFailure]
    roots: list[str]
    sources: dict[str, Source]
    """The modules by name.

    The top-level `__init__.py` files have the keys `backend.blocks#0`, `#1` and so on.
    """
    parts: "dict[str, Catalog]" = field(default_factory=dict)
    """With a configuration of environments, the catalogues that this one was joined from.

    The keys of `sources` then begin with an environment's name and a colon.
    """

    def by_environment(self) -> "dict[str, Catalog]":
        """Returns each environment's share of the blocks, with the code that they need."""
        parts = self.parts or {DEFAULT_ENVIRONMENT: self}
        return {
            name: replace(part, blocks=[b for b in self.blocks if b.environment == name])
            for name, part in parts.items()
        }

    def without_modules(self, environment: str, problems: dict[str, str]) -> "Catalog":
        """Returns a copy in which each block of these modules is a load failure."""
        kept, lost = [], []
        for block in self.blocks:
            if block.environment == environment and block.module in problems:
                lost.append(LoadFailure(block.path, block.line, block.name, problems[block.module]))
            else:
                kept.append(block)
        failures = sorted(self.failures + lost, key=lambda f: (f.path, f.line, f.block))
        return replace(self, blocks=kept, failures=failures)
