"""Counts the stored bytes against the quota, and knows which files are in use. It does no I/O."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping

from blockhost.storage.files.errors import NoRoom, NoSuchFile


class Ledger:
    """Any thread may call it, the event loop's too: no method waits for more than a moment."""

    def __init__(self, quota: int | None) -> None:
        self._quota = quota
        self._lock = threading.Lock()
        self._sizes: dict[str, int] = {}
        """The bytes of each file, including those that are still being written."""
        self._total = 0
        self._holds: Counter[str] = Counter()
        self._used: set[str] = set()
        """The files that were held at any time since the current count began."""
        self._expiring: set[str] = set()

    def hold(self, ref: str) -> None:
        """Keeps the file from expiring until `release`. Raises NoSuchFile if it is too late."""
        with self._lock:
            if ref in self._expiring:
                raise NoSuchFile(ref)
            self._holds[ref] += 1
            self._used.add(ref)

    def release(self, ref: str) -> None:
        with self._lock:
            self._holds[ref] -= 1
            if not self._holds[ref]:
                del self._holds[ref]

    def reserve(self, ref: str, size: int) -> None:
        """Makes room for the file to have this size. Raises NoRoom."""
        with self._lock:
            before = self._sizes.get(ref, 0)
            if size <= before:
                return
            others = self._total - before
            if self._quota is not None and others + size > self._quota:
                raise NoRoom(
                    f"the file does not fit: other files take {others:,} bytes, and "
                    f"--max-file-storage is {self._quota:,}; delete some, or wait until they expire"
                )
            self._sizes[ref], self._total = size, others + size

    def forget(self, ref: str) -> None:
        with self._lock:
            self._total -= self._sizes.pop(ref, 0)
            self._expiring.discard(ref)

    def begin_count(self) -> Iterable[str]:
        """Is called before the store is listed. Returns the files that are held now."""
        with self._lock:
            self._used = set(self._holds)
            return list(self._holds)

    def end_count(self, listed: Mapping[str, int]) -> None:
        """Takes the listing's word, except for files that may have changed while it was made."""
        sizes = dict(listed)
        with self._lock:
            for ref in self._used:
                if ref in self._sizes:
                    sizes[ref] = self._sizes[ref]
                elif ref not in self._holds:
                    sizes.pop(ref, None)
            self._sizes, self._total = sizes, sum(sizes.values())

    def begin_expiry(self, ref: str) -> bool:
        """Returns whether the file may be removed. If so, nobody can hold it until `forget`."""
        with self._lock:
            if ref not in self._used:
                self._expiring.add(ref)
            return ref in self._expiring
