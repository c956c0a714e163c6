"""Kinds of option that several commands share."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from blockhost._errors import ConfigError
from blockhost.model.config_file import ConfigFile

Command = TypeVar("Command", bound=Callable[..., Any])

# click would check readability itself, and its message lacks the hints that ours have.
FILE = click.Path(path_type=Path, readable=False)


class _Quantity(click.ParamType):  # type: ignore[type-arg]  # Generic only in newer clicks.
    """A number with an optional unit."""

    def __init__(
        self, name: str, units: Mapping[str, float], examples: str, least: float, most: float
    ) -> None:
        self.name, self._units, self._examples = name, units, examples
        self._least, self._most = least, most

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        match = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]*)", str(value).strip().lower())
        if not match or match[2] not in self._units:
            self.fail(f'"{value}" is not a {self.name}, such as {self._examples}', param, ctx)
        amount = float(match[1]) * self._units[match[2]]
        if not self._least <= amount <= self._most:
            self.fail(f'"{value}" is out of range', param, ctx)
        return int(amount) if self.name == "size" else amount


_SIZES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_DURATIONS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
# The system's resource limits and timers overflow not far beyond these upper bounds.
SIZE = _Quantity("size", _SIZES, "512MiB or 2GB", least=1, most=2**62)
DURATION = _Quantity("duration", _DURATIONS, "30, 500ms or 2h", least=0, most=36_500 * 86400)


class _Text(click.types.StringParamType):
    """Text that is sent in a request.

    An argument that is not UTF-8 reaches Python with lone surrogates, which protobuf cannot carry.
    """

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if re.search("[\ud800-\udfff]", value):
            self.fail("it is not UTF-8 text", param, ctx)
        return value


TEXT = _Text()


class _Listed(click.types.StringParamType):
    """In a variable, the values of a repeatable option are separated by commas or spaces."""

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        return rv.replace(",", " ").split()


def option(flag: str, text: str, **settings: Any) -> Callable[[Command], Command]:
    """Declares an option that can also be set by its BLOCKHOST_ variable."""
    if settings.get("multiple"):
        settings["type"] = _Listed()
    variable = "BLOCKHOST_" + flag.removeprefix("--").upper().replace("-", "_")
    return click.option(flag, envvar=variable, help=text, show_default=True, **settings)


def combine(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def is_flag(parameter: str) -> bool:
    """Returns whether the parameter was given on the command line, and not by its variable."""
    context = click.get_current_context(silent=True)
    source = context.get_parameter_source(parameter) if context else None
    return source is click.core.ParameterSource.COMMANDLINE


def print_json(result: object) -> None:
    click.echo(json.dumps(result, indent=2))


def announce(text: str) -> None:
    """Tells the user what a command is waiting for."""
    click.echo(f"blockhost: {text}", err=True)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")

config_options = combine(
    option(
        "--config", "A TOML file of settings that flags cannot express.", type=FILE, metavar="FILE"
    ),
    option(
        "--env-dir",
        "Where environments are built.  [default: ~/.cache/blockhost/environments]",
        type=FILE,
        metavar="DIR",
    ),
)


def read_config(path: Path | None) -> ConfigFile:
    """Returns what the file of `--config` says. Without a file, every table is empty."""
    if path is None:
        return ConfigFile()
    from blockhost.cli.config.file import read

    return read(path)


block_options = combine(
    option(
        "--pass-env",
        "Let blocks see this variable, or those that match a pattern such as 'AWS_*'.",
        multiple=True,
        metavar="NAME",
    ),
    option(
        "--allow-host",
        "Let blocks reach this private host, host:port or CIDR range.",
        multiple=True,
        metavar="HOST",
    ),
    option(
        "--enable-provider",
        "Enable the blocks that want this provider's OAuth client settings.",
        multiple=True,
        metavar="NAME",
    ),
    option(
        "--import-timeout",
        "How long one file may take to import.",
        type=DURATION,
        default="30s",
    ),
    config_options,
)
"""The options for loading blocks. `block_environment` takes the first three."""


def block_environment(
    pass_env: Sequence[str],
    allow_host: Sequence[str],
    enable_provider: Sequence[str],
    file: ConfigFile,
) -> dict[str, str]:
    """Returns all the environment variables of a process that loads or runs blocks.

    Those from which the file takes secrets are left out, whatever `--pass-env` says.
    """
    from blockhost.process.environment import worker_environment

    if allow_host:
        from blockhost.model.allow_list import AllowList

        try:
            AllowList(",".join(allow_host))
        except ValueError as error:
            raise ConfigError(f"--allow-host: {error}") from None
    patterns = [pattern for value in pass_env for pattern in value.split(",")]
    settings = {"BLOCKHOST_ALLOW_HOST": allow_host, "BLOCKHOST_ENABLE_PROVIDER": enable_provider}
    chosen = {name: ",".join(values) for name, values in settings.items() if values}
    secret = file.secret_variables()
    others = {name: value for name, value in os.environ.items() if name not in secret}
    return worker_environment(others, patterns) | chosen
