"""`blockhost mcp`: serves blocks as MCP tools."""

import contextlib
import dataclasses
import os
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from blockhost._errors import ConfigError, UserError
from blockhost.cli.location import BlockLocation, Connection, location_options
from blockhost.cli.mcp_port import open_port, port_options, port_url
from blockhost.cli.parameters import SIZE, TEXT, announce, is_flag
from blockhost.cli.vault.options import vault_arguments, vault_options
from blockhost.process.exits import describe_exit

if TYPE_CHECKING:
    from blockhost.mcp.http import Port
    from blockhost.mcp.offer import Offer

# A client gives a server little time to start, so nothing is loaded ahead of its first use.
_HOST_FLAGS = (
    "--workers=1",
    "--no-eager",
    "--drain-seconds=0",
    "--log-format=text",
    "--log-level=error",
)


# These flags have no variables, because BLOCKHOST_LISTEN and its like are meant for `serve`.
@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--only",
    multiple=True,
    metavar="PATTERN",
    help="Offer only the blocks whose names match, as in 'Csv*'. Repeatable.",
)
@click.option(
    "--approve", multiple=True, metavar="BLOCK", help="Offer this sensitive action. Repeatable."
)
@click.option(
    "--credential",
    multiple=True,
    type=TEXT,
    metavar="BLOCK.FIELD=ID",
    help="The stored credential for a block's field. Repeatable.",
)
@click.option(
    "--user-id", default="", type=TEXT, metavar="ID", help="The user for whom all runs are made."
)
@click.option(
    "--max-answer-size",
    type=SIZE,
    default="3MiB",
    show_default=True,
    help="The most outputs and files in one result.",
)
@port_options
@location_options
@vault_options
def mcp(paths: tuple[str, ...], location: BlockLocation, **flags: Any) -> None:
    """Serve blocks as MCP tools.

    It speaks over standard input and output, or with --listen over HTTP.
    """
    import asyncio

    from blockhost.mcp.offer import Offer, parse_bindings

    location = location.with_paths(paths)
    bindings = parse_bindings(flags["credential"])
    offer = Offer(flags["only"], flags["approve"], bindings, flags["user_id"])
    is_private = not location.connection.connect
    _refuse_misplaced_flags(not is_private, bool(flags["listen"]))
    _require_the_sdk()
    port = open_port(flags)
    for number in _stopping_signals():
        signal.signal(number, lambda *_: sys.exit(0))
    with contextlib.ExitStack() as cleanup:
        connection, host_pid = location.connection, None
        if is_private:
            arguments = [*vault_arguments(flags), *_HOST_FLAGS]
            host = cleanup.enter_context(location.private_host(arguments))
            connection = dataclasses.replace(connection, connect=host.address, token_file=None)
            host_pid = host.pid
        try:
            with connection.explained():
                limit = flags["max_answer_size"]
                asyncio.run(_serve(connection, host_pid, offer, limit, port, cleanup))
        finally:
            _ignore_signals()


def _refuse_misplaced_flags(connects: bool, listens: bool) -> None:
    if is_flag("token_file") and not connects:
        raise ConfigError(
            "--token-file holds the token for the host of --connect",
            "for the tokens that MCP clients must send, use --listen-token-file",
        )
    if listens and not connects and any(map(is_flag, ("tls", "tls_cert", "tls_key"))):
        raise ConfigError(
            "the --tls options are for the host of --connect",
            "to serve MCP over TLS, use --listen-tls-cert and --listen-tls-key",
        )
    if connects and is_flag("vault_path"):
        raise ConfigError("both --vault and --connect were given", "that host has its own vault")


def _require_the_sdk() -> None:
    try:
        import blockhost.mcp.tools  # noqa: F401
    except ImportError as error:
        raise ConfigError(
            f"this command needs version 2 of the package mcp ({error})",
            "install it with: pip install 'blockhost[mcp]'",
        ) from None


async def _serve(
    connection: Connection,
    host_pid: int | None,
    offer: "Offer",
    max_answer_size: int,
    port: "Port | None",
    cleanup: contextlib.ExitStack,
) -> None:
    """Serves until the client leaves. `host_pid` is that of the private host, if there is one."""
    import asyncio

    from blockhost.client import AsyncClient
    from blockhost.mcp import stdio
    from blockhost.mcp.tools import Tools

    loop = asyncio.get_running_loop()
    for number in _stopping_signals():
        loop.add_signal_handler(number, _stop, cleanup, 0)
    if host_pid:
        loop.add_signal_handler(signal.SIGCHLD, _stop_if_ended, host_pid, cleanup)
    async with connection.client(AsyncClient) as client:
        tools = Tools(client, offer, max_answer_size, announce)
        # A private host has already printed its load failures.
        await tools.check(note_load_failures=host_pid is None)
        if port is None:
            await stdio.serve(tools.server())
            return
        from blockhost.mcp import http

        announce(f"listening on {port_url(port)}")
        await http.serve(tools.server(), port)


def _stopping_signals() -> list[int]:
    """Returns the signals that end the command. Under `nohup`, a hang-up is not among them."""
    is_detached = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGINT, *([] if is_detached else [signal.SIGHUP])]


def _stop_if_ended(host_pid: int, cleanup: contextlib.ExitStack) -> None:
    """Exits if the private host has ended, so that whoever started the command can restart it."""
    ended, status = os.waitpid(host_pid, os.WNOHANG)
    if ended:
        with contextlib.suppress(OSError):
            announce(f"error: the private host {describe_exit(os.waitstatus_to_exitcode(status))}")
        _stop(cleanup, UserError.exit_status)


def _stop(cleanup: contextlib.ExitStack, status: int) -> None:
    """Stops the private host and exits at once, since the SDK's read of input cannot be stopped."""
    _ignore_signals()
    try:
        cleanup.close()
    finally:
        os._exit(status)


def _ignore_signals() -> None:
    """Keeps an impatient client's second signal from interrupting the clean-up."""
    for number in _stopping_signals():
        signal.signal(number, signal.SIG_IGN)
