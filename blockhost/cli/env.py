"""`blockhost env`."""

from collections.abc import Sequence
from pathlib import Path

import click

from blockhost._errors import ConfigError, UserError
from blockhost.cli.parameters import (
    DURATION,
    announce,
    block_environment,
    config_options,
    json_option,
    print_json,
    read_config,
)
from blockhost.model.config_file import EnvironmentSpec


@click.group()
def env() -> None:
    """Manage the Python environments of a configuration file."""


@env.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@config_options
@click.option(
    "--timeout", type=DURATION, default="1h", show_default=True, help="How long each may take."
)
@json_option
def build(
    names: Sequence[str], config: Path | None, env_dir: Path | None, timeout: float, as_json: bool
) -> None:
    """Build environments ahead of time, and print the Python of each.

    It builds those that have `requirements`, unless they are up to date, and checks that each
    Python can run blocks. NAME defaults to all environments.
    """
    from blockhost.environments.building import Builder, compile_blockhost
    from blockhost.environments.checking import check
    from blockhost.environments.errors import EnvironmentFailed

    builder = Builder(env_dir, announce, timeout)
    variables = block_environment((), (), (), read_config(config))
    results = []
    for spec in _chosen(config, names):
        python = error = ""
        try:
            interpreter = builder.interpreter_for(spec)
            check(interpreter, variables)
            compile_blockhost(interpreter, variables)
            python = interpreter.executable
        except EnvironmentFailed as failure:
            error = failure.message
            announce(f'error: environment "{spec.name}" failed: {error}')
        results.append({"name": spec.name, "python": python, "error": error})
        if python and not as_json:
            click.echo(f"{spec.name}: {python}")
    if as_json:
        print_json({"environments": results})
    if failed := [result["name"] for result in results if result["error"]]:
        raise UserError(f"these environments cannot be used: {', '.join(failed)}")


def _chosen(config: Path | None, names: Sequence[str]) -> list[EnvironmentSpec]:
    if config is None:
        raise ConfigError("there is no configuration file", "give --config, or BLOCKHOST_CONFIG")
    environments = read_config(config).environments
    for name in names:
        if name not in environments:
            known = ", ".join(environments) or "none"
            raise ConfigError(f'{config} has no environment "{name}"', f"it has {known}")
    return [environments[name] for name in dict.fromkeys(names or environments)]
