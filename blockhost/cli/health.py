"""`blockhost health`."""

import json
import os
from typing import Any

import click

from blockhost._errors import UserError
from blockhost.cli.location import Connection, connection_options
from blockhost.cli.parameters import DURATION, json_option


@click.command()
@connection_options
@click.option("--timeout", type=DURATION, default="5s", help="How long to wait for an answer.")
@json_option
def health(timeout: float, as_json: bool, **flags: Any) -> None:
    """Exit with 0 if a host takes runs, and with 1 if not.

    Without --connect it asks the first address in BLOCKHOST_LISTEN, or the default one, so that
    it works as an exec probe beside `serve`.
    """
    flags["connect"] = flags["connect"] or _own_address()
    serving = False
    try:
        with Connection(**flags).open() as client:
            serving = client.healthy(deadline=timeout)
    finally:
        if as_json:
            click.echo(json.dumps({"serving": serving}))
    if not serving:
        raise UserError("the host is draining, or its workers cannot start", "see its log")
    if not as_json:
        click.echo("serving")


def _own_address() -> str:
    from blockhost.server.addresses import DEFAULT_ADDRESS, Address

    listed = os.environ.get("BLOCKHOST_LISTEN", "").replace(",", " ").split()
    address = Address.parse(listed[0] if listed else DEFAULT_ADDRESS)
    return f"localhost:{address.port}" if address.host in ("0.0.0.0", "::") else str(address)
