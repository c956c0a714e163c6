"""The last good copy of a vault file, in memory. Its methods block, so they run in threads."""

import logging
import threading
from collections import Counter

from blockhost._errors import UserError
from blockhost.secrets.vault import disk
from blockhost.secrets.vault.contents import Contents
from blockhost.secrets.vault.file import VaultFile
from blockhost.secrets.vault.stretch import stretch_in_child

log = logging.getLogger("blockhost.vault")


class Mirror:
    def __init__(self, vault: VaultFile) -> None:
        self.path = vault.path
        self.reloads: Counter[str] = Counter()
        self._vault = vault
        self._data = disk.read(self.path)
        self.contents = vault.open(self._data)
        vault.stretcher = stretch_in_child
        self._rejected: object = None
        self._seen = disk.ending_of(self._data)
        """The end of the file that was last loaded or rejected."""
        # This lock is held from reading the file to setting `contents`, so that a slow reload
        # cannot undo a refresh.
        self._turn = threading.Lock()

    def poll(self) -> None:
        """Reloads the file if it has changed.

        It compares the bytes, because a replaced file can have the same size and modification time.
        """
        with self._turn:
            attempt: object = None
            data = self._data
            try:
                data = disk.read(self.path)
                if data != self._data:
                    attempt = (data, self._vault.keys())
                    if attempt == self._rejected:
                        return
                    self._load(data)
                self._rejected = None
            except UserError as error:
                self._reject(attempt or error.message, error)
            self._seen = disk.ending_of(data)

    def catch_up(self) -> None:
        """Reloads the file if its checksum has changed, and otherwise reads only a few bytes."""
        if disk.read_ending(self.path) not in (None, self._seen):
            self.poll()

    def load_locked(self, file: disk.LockedFile) -> tuple[Contents, bytes]:
        """Takes the file's lock, and returns its latest contents and their bytes."""
        data = file.read()
        with self._turn:
            self._load(data)
            return self.contents, data

    def save(self, file: disk.LockedFile, contents: Contents) -> None:
        data = self._vault.seal(contents)
        with self._turn:
            file.replace(data)
            self.contents, self._data, self._seen = contents, data, disk.ending_of(data)

    def _load(self, data: bytes) -> None:
        if data != self._data:
            self.contents, self._data = self._vault.open(data), data
            self._seen = disk.ending_of(data)
            self.reloads["ok"] += 1
            log.info("reloaded vault %s: %d credentials", self.path, len(self.contents.entries))

    def _reject(self, attempt: object, error: UserError) -> None:
        if attempt != self._rejected:
            self._rejected = attempt
            self.reloads["failed"] += 1
            log.error("%s; keeping the last good copy (%s)", error.message, error.hint)
