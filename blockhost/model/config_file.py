"""What the file of `--config` says, as plain data. Every path in it is absolute."""

from dataclasses import dataclass, field

from blockhost.model.callers import Caller
from blockhost.model.limits import Limits

DEFAULT_ENVIRONMENT = "default"


@dataclass(frozen=True)
class EnvironmentSpec:
    """Some blocks, and the Python that they run on. By default that is the host's own."""

    name: str
    paths: tuple[str, ...]
    requirements: str = ""
    """The requirements file to build a virtual environment from."""
    python: str = ""
    """An interpreter's path or command. With `requirements`, it may be a version instead."""


@dataclass(frozen=True)
class CallerSpec:
    """A caller, and the one way in which it proves who it is."""

    caller: Caller
    token_file: str = ""
    certificate: str = ""
    """A name in its client certificate."""


@dataclass(frozen=True)
class ConfigFile:
    """Each field is one table of the file, and maps the names in it to their entries."""

    environments: dict[str, EnvironmentSpec] = field(default_factory=dict)
    limits: dict[str, Limits] = field(default_factory=dict)
    callers: dict[str, CallerSpec] = field(default_factory=dict)
