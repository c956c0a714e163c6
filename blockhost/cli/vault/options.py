"""The options that say where a vault and its key are, for every command that opens one."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blockhost._errors import ConfigError, UserError
from blockhost.cli.parameters import FILE, Command, is_flag

if TYPE_CHECKING:
    from blockhost.secrets.vault.file import GivenKey, VaultFile
    from blockhost.secrets.vault.live import LiveVault

FilePath = str | Path | None

KEY_HINT = "give --key-file or --passphrase-file, or set BLOCKHOST_KEY or BLOCKHOST_PASSPHRASE"

_OPTIONS = (
    ("--vault", "vault_path", "The vault file."),
    ("--key-file", "key_file", "The vault's key; or put the key itself in BLOCKHOST_KEY."),
    ("--passphrase-file", "passphrase_file", "Its passphrase; or set BLOCKHOST_PASSPHRASE."),
)


def vault_options(command: Command) -> Command:
    """Adds the parameters `vault_path`, `key_file` and `passphrase_file`."""
    for flag, name, text in reversed(_OPTIONS):
        variable = "BLOCKHOST_" + flag[2:].upper().replace("-", "_")
        command = click.option(
            flag, name, type=FILE, metavar="FILE", envvar=variable, show_envvar=True, help=text
        )(command)
    return command


def vault_arguments(flags: Mapping[str, Any]) -> list[str]:
    """Returns the arguments that hand these options on to a private host."""
    return [f"{flag}={flags[name]}" for flag, name, _ in _OPTIONS if flags[name]]


def open_live_vault(
    vault_path: FilePath, key_file: FilePath, passphrase_file: FilePath
) -> "LiveVault | None":
    """Opens the host's vault, or returns None if it has none. Raises ConfigError on failure."""
    if not vault_path:
        if is_flag("key_file") or is_flag("passphrase_file"):
            raise ConfigError("a vault key was given, but no vault", "add --vault FILE")
        return None
    from blockhost.secrets.vault.live import LiveVault

    try:
        return LiveVault(open_vault_file(vault_path, key_file, passphrase_file))
    except UserError as error:
        raise ConfigError(error.message, error.hint) from None


def open_vault_file(
    vault_path: FilePath, key_file: FilePath, passphrase_file: FilePath
) -> "VaultFile":
    """Finds the key, asking for a passphrase if there is no other. Decrypts nothing yet."""
    from blockhost.secrets.vault import disk, envelope
    from blockhost.secrets.vault.file import GivenKey, VaultFile
    from blockhost.secrets.vault.keys import PASSPHRASE, Key

    path = required_vault(vault_path)
    data = disk.read(path)
    keys = given_keys(*chosen_files(key_file, passphrase_file))
    if not keys:
        slots = envelope.parse(data, str(path)).slots
        if not can_prompt() or all(slot.kind != PASSPHRASE for slot in slots):
            raise ConfigError(f"no key was given for vault {path}", KEY_HINT)
        keys = [GivenKey(Key.from_passphrase(ask_secret("Passphrase"), "that passphrase"))]
    return VaultFile(path, keys)


def required_vault(vault_path: FilePath) -> Path:
    if not vault_path:
        raise ConfigError("no vault was given", "give --vault FILE, or set BLOCKHOST_VAULT")
    return Path(vault_path)


def chosen_files(key_file: FilePath, passphrase_file: FilePath) -> tuple[Path | None, Path | None]:
    """Returns the key file and the passphrase file to use.

    A flag for one kind of key overrides a variable for the other.
    """
    if is_flag("key_file") and not is_flag("passphrase_file"):
        passphrase_file = None
    elif is_flag("passphrase_file") and not is_flag("key_file"):
        key_file = None
    return Path(key_file) if key_file else None, Path(passphrase_file) if passphrase_file else None


def given_keys(key_file: Path | None, passphrase_file: Path | None) -> "list[GivenKey]":
    """Returns the keys in the given files or, if there is no file, those in the variables."""
    from blockhost.secrets.vault.file import GivenKey
    from blockhost.secrets.vault.keys import KEY_FILE, PASSPHRASE, Key

    files = ((KEY_FILE, key_file), (PASSPHRASE, passphrase_file))
    if key_file or passphrase_file:
        return [GivenKey.from_file(kind, path) for kind, path in files if path]
    variables = (("BLOCKHOST_KEY", Key.from_text), ("BLOCKHOST_PASSPHRASE", Key.from_passphrase))
    # A variable is often filled from a file, and then has that file's byte order mark.
    return [
        GivenKey(parse(text, name))
        for name, parse in variables
        if (text := os.environ.get(name, "").removeprefix("\ufeff"))
    ]


def can_prompt() -> bool:
    """Returns whether there is a terminal to prompt on.

    Prompts use the terminal directly, so they work even when standard input is a pipe that carries
    a secret.
    """
    if sys.stdin and sys.stdin.isatty():
        return True
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return False
    return sys.stderr.isatty()


def ask_secret(label: str, *, optional: bool = False) -> str:
    import getpass

    # We avoid click.prompt, because in click 8.1 it shows the label before it turns the echo off.
    try:
        while not (answer := getpass.getpass(f"{label}: ")) and not optional:
            pass
    except EOFError:
        raise click.Abort from None
    return answer
