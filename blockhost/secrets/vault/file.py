"""A vault file together with its keys: opening it, and changing it under the lock."""

from collections.abc import Callable, Sequence
from pathlib import Path

from blockhost._errors import ConfigError
from blockhost._secret_files import read_secret_text
from blockhost.secrets.vault import disk
from blockhost.secrets.vault.contents import Contents, unseal
from blockhost.secrets.vault.keys import KEY_FILE, Key, Stretcher
from blockhost.secrets.vault.records import Records
from blockhost.secrets.vault.stretch import stretch


class GivenKey:
    """A key that the user gave, and the file (if any) in which a newer one may appear."""

    def __init__(self, key: Key, path: Path | None = None) -> None:
        self.key = key
        # A pipe, as from `--key-file <(command)`, can be read only once.
        self._path = path if path and path.is_file() else None

    @classmethod
    def from_file(cls, kind: str, path: Path) -> "GivenKey":
        return cls(read_key(kind, path), path)

    def reread(self) -> Key:
        """Returns the key in the file, or the last good key if the file is gone or half written."""
        try:
            key = read_key(self.key.kind, self._path) if self._path else self.key
        except ConfigError:
            return self.key
        if key != self.key:  # Keep an equal key, which has cached its derivations.
            self.key = key
        return self.key


def read_key(kind: str, path: Path) -> Key:
    if kind == KEY_FILE:
        return Key.from_text(read_secret_text(path, "key file"), f"key file {path}")
    text = read_secret_text(path, "passphrase file")
    return Key.from_passphrase(text, f"passphrase file {path}")


class VaultFile:
    def __init__(self, path: Path, given: Sequence[GivenKey]) -> None:
        self.path = path
        self.stretcher: Stretcher = stretch
        self._given = given
        self._records = Records()
        self._last_fit: Key | None = None

    def keys(self) -> list[Key]:
        """Returns the keys to try.

        They include the one that last opened the vault, because a new key file may arrive before
        the vault that needs it.
        """
        keys = [given.reread() for given in self._given]
        if self._last_fit and self._last_fit not in keys:
            keys.append(self._last_fit)
        return keys

    def open(self, data: bytes) -> Contents:
        contents, self._last_fit = unseal(
            data, self.keys(), str(self.path), self.stretcher, self._records
        )
        return contents

    def seal(self, contents: Contents) -> bytes:
        return contents.seal(self._records)

    def read(self) -> Contents:
        return self.open(disk.read(self.path))

    def update(self, change: Callable[[Contents], Contents]) -> Contents:
        """Applies `change` to the file's latest contents, and saves the result."""
        self.read()  # Run the slow Argon2id now, before we hold the lock.
        with disk.LockedFile(self.path) as file:
            contents = change(self.open(file.read()))
            file.replace(self.seal(contents))
        return contents
