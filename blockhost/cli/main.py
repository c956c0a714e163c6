"""The entry point: finds the command, and turns a user's mistake into a message."""

import errno
import importlib
import os
import sys

import click

from blockhost._errors import UserError
from blockhost._version import __version__
from blockhost.process.streams import fill_closed_streams

# Commands are imported on use, so that none pays for another's dependencies.
_COMMANDS = {
    "serve": "serve:serve",
    "dev": "dev:dev",
    "mcp": "mcp:mcp",
    "list": "browse:list_blocks",
    "show": "browse:show",
    "run": "run.command:run",
    "runs": "runs:runs",
    "health": "health:health",
    "new": "author.commands:new",
    "test": "author.commands:test",
    "check": "author.commands:check",
    "env": "env:env",
    "vault": "vault.commands:vault",
    "credentials": "credentials:credentials",
    "schema": "contracts.schema:schema",
    "generate": "contracts.generate:generate",
    "proto": "contracts.generate:proto",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, attribute = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(
            importlib.import_module(f"blockhost.cli.{module}"), attribute
        )
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="blockhost")
def cli() -> None:
    """Serve Python blocks over gRPC, HTTP and MCP."""


def main() -> None:
    fill_closed_streams()
    # gRPC's own lines are neither JSON nor meant for users, and we report the same failures.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        cli(prog_name="blockhost")
    except UserError as error:
        _report("error", error.message, "red")
        if error.hint:
            _report("hint", error.hint, "cyan")
        sys.exit(error.exit_status)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _report("error", f"cannot write the output: {error.strerror}", "red")
        # Python would otherwise try the unwritten rest again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(UserError.exit_status)


def _report(label: str, text: str, colour: str) -> None:
    if not os.environ.get("NO_COLOR"):
        label = click.style(label, fg=colour, bold=True)
    click.echo(f"blockhost: {label}: {text}", err=True)
