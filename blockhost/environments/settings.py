"""Where the blocks are, and how they are loaded."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from blockhost.model.config_file import EnvironmentSpec


class LoadSettings(Struct, frozen=True):
    paths: Sequence[str]
    """The paths on the command line."""
    environments: Mapping[str, EnvironmentSpec]
    env_dir: Path | None
    variables: Mapping[str, str]
    """The environment variables of the processes that have blocks."""
    import_timeout: float
    preload: Sequence[str] = ()
