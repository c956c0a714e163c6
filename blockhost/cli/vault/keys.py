"""The `blockhost vault` commands that deal with keys: init, rotate and slot.

A key file is never overwritten, and a new one is on disk before the vault that needs
it. So wherever one of these commands is killed, a key that opens the vault exists.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from blockhost._errors import ConfigError, UserError
from blockhost.cli.parameters import FILE, combine, json_option, print_json
from blockhost.cli.vault.options import (
    KEY_HINT,
    ask_secret,
    can_prompt,
    chosen_files,
    given_keys,
    open_vault_file,
    required_vault,
    vault_options,
)
from blockhost.cli.vault.output import print_table, report

if TYPE_CHECKING:
    from blockhost.secrets.vault.contents import Contents
    from blockhost.secrets.vault.keys import Key

_NEW_KEY_HINT = "give --new-key-file FILE, --new-passphrase-file FILE or --new-passphrase"


def _check_name(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    from blockhost.secrets.vault.envelope import SLOT_NAME

    if name is not None and not SLOT_NAME.fullmatch(name):
        raise click.BadParameter("use a letter or digit, then up to 63 of those or . _ @ -")
    return name


_new_key_options = combine(
    click.option(
        "--new-key-file", type=FILE, metavar="FILE", help="The new key; written if missing."
    ),
    click.option("--new-passphrase-file", type=FILE, metavar="FILE", help="A new passphrase."),
    click.option("--new-passphrase", is_flag=True, help="Ask for a new passphrase."),
    click.option("--name", metavar="NAME", callback=_check_name, help="The new slot's name."),
)


@click.command()
@vault_options
@json_option
def init(
    vault_path: Path | None, key_file: Path | None, passphrase_file: Path | None, as_json: bool
) -> None:
    """Create an empty vault, and its key file if there is none."""
    from blockhost.secrets.vault import disk
    from blockhost.secrets.vault.contents import Contents

    path = required_vault(vault_path)
    if path.exists():
        raise UserError(f"{path} already exists", "choose another path; init never overwrites")
    key_file, passphrase_file = chosen_files(key_file, passphrase_file)
    wrote_key = key_file is not None and _ensure_key_file(key_file, path)
    keys = [given.key for given in given_keys(key_file, passphrase_file)]
    contents = Contents.empty()
    for key in keys or [_ask_new_passphrase(KEY_HINT)]:
        contents = contents.with_slot(key)
    disk.create(path, contents.seal(), "vault")
    result = {"vault": str(path), "wrote_key_file": wrote_key, "slots": describe_slots(contents)}
    report(as_json, result, f"Created vault {path}.")


@click.command()
@vault_options
@_new_key_options
@click.option("--keep-old-key", is_flag=True, help="Let the old key work too, for a rollout.")
@json_option
def rotate(
    vault_path: Path | None,
    key_file: Path | None,
    passphrase_file: Path | None,
    new_key_file: Path | None,
    new_passphrase_file: Path | None,
    new_passphrase: bool,
    name: str | None,
    keep_old_key: bool,
    as_json: bool,
) -> None:
    """Replace the data key, and with a --new option your own key too.

    All other key slots go on working, and their keys need not be at hand.
    """
    if (keep_old_key or name) and not (new_key_file or new_passphrase_file or new_passphrase):
        raise ConfigError("there is no new key", _NEW_KEY_HINT)
    vault = open_vault_file(vault_path, key_file, passphrase_file)
    vault.read()
    key = _new_key(vault.path, new_key_file, new_passphrase_file, new_passphrase)

    def change(contents: "Contents") -> "Contents":
        if key is None:
            return contents.rotated()
        existing = contents.slot_of(key)
        if existing and existing.name == contents.opened_by:
            raise ConfigError("the new key is the old key", "name a file that does not exist yet")
        contents = contents.rotated(without_slot=None if keep_old_key else contents.opened_by)
        return contents if existing else contents.with_slot(key, name)

    contents = vault.update(change)
    lines = [f"Replaced the data key of {vault.path}."]
    if key is None:
        lines.append("The same keys open it; to replace yours, add --new-key-file FILE.")
    elif keep_old_key:
        removal = f"blockhost vault slot remove {contents.opened_by}"
        lines.append(f"The new key and the old one open it. After the rollout, run `{removal}`.")
    else:
        lines.append("The new key opens it, and the old one no longer does.")
    report(as_json, {"slots": describe_slots(contents)}, "\n".join(lines))


@click.group()
def slot() -> None:
    """Manage the keys that open a vault."""


@slot.command("list")
@vault_options
@json_option
def list_slots(
    vault_path: Path | None, key_file: Path | None, passphrase_file: Path | None, as_json: bool
) -> None:
    """List the key slots."""
    contents = open_vault_file(vault_path, key_file, passphrase_file).read()
    if as_json:
        print_json({"slots": describe_slots(contents), "opened_by": contents.opened_by})
    else:
        rows = [(s.name, s.kind, "yes" * (s.name == contents.opened_by)) for s in contents.slots]
        print_table(("Name", "Kind", "Your key"), rows)


@slot.command("add")
@vault_options
@_new_key_options
@json_option
def add_slot(
    vault_path: Path | None,
    key_file: Path | None,
    passphrase_file: Path | None,
    new_key_file: Path | None,
    new_passphrase_file: Path | None,
    new_passphrase: bool,
    name: str | None,
    as_json: bool,
) -> None:
    """Let one more key or passphrase open the vault."""
    vault = open_vault_file(vault_path, key_file, passphrase_file)
    vault.read()
    key = _new_key(vault.path, new_key_file, new_passphrase_file, new_passphrase)
    if key is None:
        raise ConfigError("there is no new key", _NEW_KEY_HINT)

    def change(contents: "Contents") -> "Contents":
        # With two slots for one key, removing either would seem to revoke it, and would not.
        if existing := contents.slot_of(key):
            raise UserError(f'that key already opens the vault, through slot "{existing.name}"')
        return contents.with_slot(key, name)

    contents = vault.update(change)
    added = contents.slots[-1].name
    report(as_json, {"slots": describe_slots(contents)}, f'Added key slot "{added}".')


@slot.command("remove")
@click.argument("name")
@vault_options
@json_option
def remove_slot(
    name: str,
    vault_path: Path | None,
    key_file: Path | None,
    passphrase_file: Path | None,
    as_json: bool,
) -> None:
    """Revoke a key: remove its slot, and replace the data key."""

    def change(contents: "Contents") -> "Contents":
        if name not in contents.public_keys:
            known = ", ".join(contents.public_keys)
            raise UserError(f'there is no key slot "{name}"', f"the slots are {known}")
        if name == contents.opened_by:
            raise UserError(
                f'"{name}" is the slot of the key that you gave',
                "open the vault with a key that stays, which shows that you still have one",
            )
        return contents.rotated(without_slot=name)

    contents = open_vault_file(vault_path, key_file, passphrase_file).update(change)
    message = f'Removed key slot "{name}", and replaced the data key.'
    report(as_json, {"slots": describe_slots(contents)}, message)


def describe_slots(contents: "Contents") -> list[dict[str, str]]:
    return [{"name": slot.name, "kind": slot.kind} for slot in contents.slots]


def _new_key(
    vault: Path, key_file: Path | None, passphrase_file: Path | None, ask: bool
) -> "Key | None":
    if sum(map(bool, (key_file, passphrase_file, ask))) > 1:
        raise ConfigError("there is more than one new key", _NEW_KEY_HINT)
    if key_file:
        _ensure_key_file(key_file, vault)
    if key_file or passphrase_file:
        return given_keys(key_file, passphrase_file)[0].key
    return _ask_new_passphrase("give --new-passphrase-file FILE") if ask else None


def _ensure_key_file(path: Path, vault: Path) -> bool:
    from blockhost.secrets.vault import disk
    from blockhost.secrets.vault.keys import new_key_text

    if path.resolve() == vault.resolve():
        raise ConfigError("the vault and its key file have one path", "give each its own")
    if path.exists():
        return False
    disk.create(path, f"{new_key_text()}\n".encode(), "key file")
    click.echo(f"Wrote a new key to {path}. Back it up, and keep it out of git.", err=True)
    return True


def _ask_new_passphrase(hint: str) -> "Key":
    from blockhost.secrets.vault.keys import Key

    if not can_prompt():
        raise ConfigError("there is no key, and no terminal on which to ask for a passphrase", hint)
    while (passphrase := ask_secret("New passphrase")) != ask_secret("Repeat it"):
        click.echo("The two differ.", err=True)
    return Key.from_passphrase(passphrase, "that passphrase")
