"""What the file of `--config` says, as plain data. Every path in it is absolute."""

from msgspec import Struct, field

from blockhost.model.callers import Caller
from blockhost.model.limits import Limits
from blockhost.model.secret_sources import CredentialSpec, HashiCorpSpec

DEFAULT_ENVIRONMENT = "default"


class EnvironmentSpec(Struct, frozen=True):
    """Some blocks, and the Python that they run on. By default that is the host's own."""

    name: str
    paths: tuple[str, ...]
    requirements: str = ""
    """The requirements file to build a virtual environment from."""
    python: str = ""
    """An interpreter's path or command. With `requirements`, it may be a version instead."""
    withheld: frozenset[str] = frozenset()
    """The variables that hold the file's secrets, which no build script may see."""


class CallerSpec(Struct, frozen=True):
    """A caller, and the one way in which it proves who it is."""

    caller: Caller
    token_file: str = ""
    certificate: str = ""
    """A name in its client certificate."""


class ConfigFile(Struct, frozen=True):
    """Each field is one table of the file, and maps the names in it to their entries."""

    environments: dict[str, EnvironmentSpec] = field(default_factory=dict)
    limits: dict[str, Limits] = field(default_factory=dict)
    callers: dict[str, CallerSpec] = field(default_factory=dict)
    credentials: dict[str, CredentialSpec] = field(default_factory=dict)
    stores: dict[str, HashiCorpSpec] = field(default_factory=dict)

    def secret_variables(self) -> set[str]:
        """Returns the names of the variables that hold secrets."""
        specs: list[CredentialSpec | HashiCorpSpec] = [
            *self.credentials.values(),
            *self.stores.values(),
        ]
        return {source.env for spec in specs for source in spec.sources() if source.env}
