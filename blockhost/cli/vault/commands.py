"""`blockhost vault`: the group, and its commands that deal with credentials."""

import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blockhost._errors import ConfigError, UserError
from blockhost.cli.parameters import json_option, print_json
from blockhost.cli.vault import keys
from blockhost.cli.vault.input import read_fields
from blockhost.cli.vault.options import open_vault_file, vault_options
from blockhost.cli.vault.output import print_table, report
from blockhost.cli.vault.renewal import renewed
from blockhost.model.credentials import TYPES, Entry
from blockhost.model.suggestions import close_matches
from blockhost.secrets.fields import check_name, checked_entry

if TYPE_CHECKING:
    from blockhost.secrets.vault.contents import Contents

_WARNINGS_SHOWN = 10


@click.group(commands=[keys.init, keys.rotate, keys.slot])
def vault() -> None:
    """Keep credentials in an encrypted file."""


# An extra argument is probably the secret, and click's own error message would print it.
@vault.command("set", context_settings={"allow_extra_args": True})
@click.argument("entry_id", metavar="ID")
@click.option("--provider", required=True, metavar="NAME", help="The service, as blocks name it.")
@click.option("--type", "kind", required=True, type=click.Choice(TYPES))
@click.option("--title", help="A description for people.")
@click.option(
    "--allow-block",
    "allowed",
    multiple=True,
    metavar="NAME",
    help="Let only this block use it, by name or id. Repeatable.",
)
@click.option("--allow-any-block", is_flag=True, help="Drop the list of allowed blocks.")
@click.option("--owner", metavar="USER_ID", help="Let only runs with this user_id use it.")
@click.option("--no-owner", is_flag=True, help="Drop the owner, so that any user may use it.")
@click.option("--exact", is_flag=True, help="Take standard input as the API key, byte for byte.")
@vault_options
@json_option
def set_entry(
    entry_id: str,
    provider: str,
    kind: str,
    title: str | None,
    allowed: tuple[str, ...],
    allow_any_block: bool,
    owner: str | None,
    no_owner: bool,
    exact: bool,
    vault_path: Path | None,
    key_file: Path | None,
    passphrase_file: Path | None,
    as_json: bool,
) -> None:
    """Store a credential from standard input or a prompt.

    Give the credential's fields as a JSON object. For api_key, the key alone will do.
    Replacing a credential keeps its title, owner and allowed blocks unless you give new ones.
    """
    if click.get_current_context().args:
        raise ConfigError(
            "`vault set` takes one argument, the id",
            "pipe the secret in or type it at the prompt; others can see a command's arguments",
        )
    if allowed and allow_any_block:
        raise click.UsageError("--allow-block and --allow-any-block exclude each other")
    if owner is not None and no_owner:
        raise click.UsageError("--owner and --no-owner exclude each other")
    vault = open_vault_file(vault_path, key_file, passphrase_file)
    vault.read()  # A wrong key is reported before anyone types a secret.
    new = _entry(entry_id, provider, kind, title, owner, allowed, read_fields(kind, exact=exact))

    def change(contents: "Contents") -> "Contents":
        entry = renewed(contents.entries.get(entry_id), new)
        return contents.with_entry(
            replace(
                entry,
                title=entry.title if title is None else new.title,
                owner=None if no_owner else entry.owner,
                allowed_blocks=() if allow_any_block else entry.allowed_blocks,
            )
        )

    stored = vault.update(change).entries[entry_id]
    users = ", ".join(stored.allowed_blocks) or "any block"
    if stored.owner is not None:
        users += f', in runs of user "{stored.owner}"'
    report(as_json, stored.describe(), f'Stored "{entry_id}" ({provider}, {kind}) for {users}.')
    if warning := _warning(stored):
        click.echo(f"blockhost: warning: {warning}", err=True)


@vault.command("import")
@click.argument("file", metavar="FILE")
@click.option("--provider", metavar="NAME", help="The provider of those that state none.")
@click.option("--owner", metavar="USER_ID", help="The owner of those that state none.")
@click.option(
    "--allow-block",
    "allowed",
    multiple=True,
    metavar="NAME",
    help="The allowed blocks of those that state none. Repeatable.",
)
@click.option("--replace", "may_replace", is_flag=True, help="Replace credentials that differ.")
@vault_options
@json_option
def import_entries(
    file: str,
    provider: str | None,
    owner: str | None,
    allowed: tuple[str, ...],
    may_replace: bool,
    vault_path: Path | None,
    key_file: Path | None,
    passphrase_file: Path | None,
    as_json: bool,
) -> None:
    """Store all the credentials in a .env or JSON Lines file, or none.

    A variable becomes an API key whose id is the variable's name. A JSON object has
    "id", "provider", "type" and the type's fields. Give - for standard input.
    """
    from blockhost.cli.vault.import_file import Defaults, ImportFile

    for flag, value in (("--provider", provider), ("--owner", owner)):
        if value is not None:
            check_name(value, flag)
    vault = open_vault_file(vault_path, key_file, passphrase_file)
    source = ImportFile(file, Defaults(provider, owner, list(allowed)))
    result: dict[str, list[str]] = {"added": [], "replaced": [], "unchanged": []}

    def change(contents: "Contents") -> "Contents":
        entries = dict(contents.entries)
        for entry_id, new in source.entries.items():
            old = entries.get(entry_id)
            entries[entry_id] = entry = renewed(old, new)
            # An old export would put spent refresh tokens in the place of the valid ones.
            if old and old != entry and not may_replace:
                problem = f'the vault has a different credential "{entry_id}"'
                raise source.fault(source.lines[entry_id], problem, "add --replace to overwrite it")
            outcome = "added" if old is None else "unchanged" if old == entry else "replaced"
            result[outcome].append(entry_id)
        return replace(contents, entries=entries)

    vault.update(change)
    counts = ", ".join(f"{len(ids):,} {outcome}" for outcome, ids in result.items())
    report(as_json, result, f"Imported {source.name}: {counts}. See `blockhost vault list`.")
    warnings = [f"line {line} has no value, and was left out" for line in source.empty_lines]
    warnings += filter(None, map(_warning, source.entries.values()))
    if len(warnings) > _WARNINGS_SHOWN:
        warnings[_WARNINGS_SHOWN:] = [f"and {len(warnings) - _WARNINGS_SHOWN:,} more"]
    for warning in warnings:
        click.echo(f"blockhost: warning: {warning}", err=True)


@vault.command("list")
@vault_options
@json_option
def list_entries(
    vault_path: Path | None, key_file: Path | None, passphrase_file: Path | None, as_json: bool
) -> None:
    """List the credentials, without their secrets."""
    contents = open_vault_file(vault_path, key_file, passphrase_file).read()
    entries = sorted(contents.entries.values(), key=lambda entry: entry.id)
    if as_json:
        print_json({"credentials": [entry.describe() for entry in entries]})
    elif entries:
        headings = (
            "ID",
            "Provider",
            "Type",
            "Title",
            "Owner",
            "Host",
            "Scopes",
            "Expires",
            "Blocks",
        )
        print_table(headings, [_row(entry) for entry in entries])
    else:
        click.echo("The vault is empty. Add a credential with `blockhost vault set`.", err=True)


@vault.command()
@click.argument("entry_id", metavar="ID")
@vault_options
@json_option
def remove(
    entry_id: str,
    vault_path: Path | None,
    key_file: Path | None,
    passphrase_file: Path | None,
    as_json: bool,
) -> None:
    """Remove a credential."""

    def change(contents: "Contents") -> "Contents":
        if entry_id not in contents.entries:
            near = close_matches(entry_id, contents.entries, n=1)
            hint = f'did you mean "{near[0]}"?' if near else "see `blockhost vault list`"
            raise UserError(f'credential "{entry_id}" is not in the vault', hint)
        return contents.without_entry(entry_id)

    open_vault_file(vault_path, key_file, passphrase_file).update(change)
    report(as_json, {"removed": entry_id}, f'Removed "{entry_id}".')


@vault.command()
@vault_options
@json_option
def verify(
    vault_path: Path | None, key_file: Path | None, passphrase_file: Path | None, as_json: bool
) -> None:
    """Check that the vault is whole and that the key opens it."""
    vault = open_vault_file(vault_path, key_file, passphrase_file)
    contents = vault.read()
    warnings = [warning for entry in contents.entries.values() if (warning := _warning(entry))]
    result = {
        "ok": True,
        "version": contents.version,
        "credentials": len(contents.entries),
        "slots": keys.describe_slots(contents),
        "opened_by": contents.opened_by,
        "warnings": warnings,
    }
    counts = f"credentials: {len(contents.entries)}, key slots: {len(contents.slots)}"
    summary = f'Vault {vault.path} is intact ({counts}). Your key fits "{contents.opened_by}".'
    report(as_json, result, "\n".join([summary, *(f"Warning: {text}" for text in warnings)]))


def _entry(
    entry_id: str,
    provider: str,
    kind: str,
    title: str | None,
    owner: str | None,
    allowed: tuple[str, ...],
    given: dict[str, Any],
) -> Entry:
    """Checks the options and fields, and builds the entry to store.

    `given` may be a whole credentials object that another system has exported.
    """
    given.pop("id", None)
    for name, value in (("provider", provider), ("type", kind)):
        if given.pop(name, value) != value:
            raise UserError(f'"{name}" on standard input differs from --{name} {value}')
    given_title = given.pop("title", None)
    return checked_entry(
        entry_id,
        provider,
        kind,
        given,
        title=title or given_title,
        owner=owner,
        allowed_blocks=allowed,
    )


def _warning(entry: Entry) -> str | None:
    name = f'"{entry.id}"'
    if entry.refreshable:
        if entry.expires_at is None:
            return f"{name} has no access_token_expires_at, so it is never refreshed"
    elif entry.has_expired(time.time()):
        return f"{name} has expired"
    elif entry.type == "oauth2" and entry.expires_at is not None:
        return f"{name} will expire: refreshing needs refresh_token, token_url and client_id"
    return None


def _row(entry: Entry) -> tuple[str, ...]:
    expires = ""
    if entry.expires_at is not None:
        expires = datetime.fromtimestamp(entry.expires_at, UTC).strftime("%Y-%m-%d %H:%M UTC")
        if entry.refreshable:
            expires += " (refreshes)"
        elif entry.has_expired(time.time()):
            expires += " (expired)"
    return (
        entry.id,
        entry.provider,
        entry.type,
        entry.title or "",
        entry.owner or "",
        entry.host or "",
        " ".join(entry.scopes),
        expires,
        ", ".join(entry.allowed_blocks) or "any",
    )
