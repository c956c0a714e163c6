"""`blockhost credentials`: the credentials of a running host. It needs no key of the vault."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

import click

from blockhost._errors import ConfigError
from blockhost._messages import plain
from blockhost.cli.location import ANSWER_SECONDS, Connection, running_host_options
from blockhost.cli.parameters import FILE, TEXT, json_option, print_json
from blockhost.cli.vault.input import read_fields
from blockhost.cli.vault.output import print_table, report
from blockhost.model.credentials import TYPES

if TYPE_CHECKING:
    from blockhost.client import Client


@click.group()
def credentials() -> None:
    """Store, list and remove credentials on a running host."""


# An extra argument is probably the secret, and click's own error message would print it.
@credentials.command(context_settings={"allow_extra_args": True})
@click.argument("entry_id", metavar="ID", type=TEXT)
@click.option(
    "--provider", required=True, type=TEXT, metavar="NAME", help="The service, as blocks name it."
)
@click.option("--type", "kind", required=True, type=click.Choice(TYPES))
@click.option("--title", default="", type=TEXT, help="A description for people.")
@click.option(
    "--allow-block",
    "allowed",
    multiple=True,
    type=TEXT,
    metavar="NAME",
    help="Let only this block use it, by name or id. Repeatable.",
)
@click.option("--owner", type=TEXT, metavar="USER_ID", help="Let only this user's runs use it.")
@click.option("--from-file", type=FILE, metavar="FILE", help="Read the secret from this file.")
@click.option("--exact", is_flag=True, help="Take the input as the API key, byte for byte.")
@json_option
@running_host_options
def put(
    connection: Connection,
    entry_id: str,
    provider: str,
    kind: str,
    title: str,
    allowed: tuple[str, ...],
    owner: str | None,
    from_file: Path | None,
    exact: bool,
    as_json: bool,
) -> None:
    """Store a credential from standard input, a file or a prompt.

    Give the credential's fields as a JSON object. For api_key, the key alone will do.
    A credential with the same id is replaced whole, with its title, owner and allowed blocks.
    """
    if click.get_current_context().args:
        raise ConfigError(
            "`credentials put` takes one argument, the id",
            "pipe the secret in or use --from-file; others can see a command's arguments",
        )
    if owner == "":
        # An unset shell variable must not open one user's credential to all.
        raise ConfigError("--owner is empty", "to let any user use the credential, leave it out")
    fields = read_fields(kind, exact=exact, path=from_file)
    with _open(connection) as client:
        stored = client.put_credential(
            entry_id,
            provider=provider,
            type=kind,
            fields=fields,
            title=title,
            owner=owner or "",
            allowed_blocks=allowed,
            deadline=ANSWER_SECONDS,
        )
    report(as_json, plain(stored), f'Stored "{stored.id}" ({stored.provider}, {stored.type}).')


@credentials.command("list")
@click.option("--block", default="", type=TEXT, help="Keep those that this block could be given.")
@click.option("--user-id", default="", type=TEXT, help="Keep those that this user's runs may use.")
@json_option
@running_host_options
def list_credentials(connection: Connection, block: str, user_id: str, as_json: bool) -> None:
    """List the credentials, without their secrets."""
    with connection.open() as client:
        found = client.list_credentials(block=block, user_id=user_id, deadline=ANSWER_SECONDS)
    if as_json:
        print_json({"credentials": [plain(each) for each in found]})
    elif found:
        rows = [(c.id, c.provider, c.type, c.title, c.owner, " ".join(c.scopes)) for c in found]
        print_table(("ID", "Provider", "Type", "Title", "Owner", "Scopes"), rows)
    else:
        click.echo("The host has no credential to show.", err=True)


@credentials.command()
@click.argument("entry_id", metavar="ID", type=TEXT)
@json_option
@running_host_options
def delete(connection: Connection, entry_id: str, as_json: bool) -> None:
    """Remove a credential."""
    with _open(connection) as client:
        client.delete_credential(entry_id, deadline=ANSWER_SECONDS)
    report(as_json, {"removed": entry_id}, f'Removed "{entry_id}".')


def _open(connection: Connection) -> "contextlib.AbstractContextManager[Client]":
    return connection.open(
        f"`blockhost credentials list --connect {connection.connect}` shows the ids"
    )
