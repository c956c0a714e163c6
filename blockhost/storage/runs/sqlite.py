"""The run store in SQLite: in a file, or in memory when the operator has named no store."""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from blockhost.storage.runs import schema
from blockhost.storage.runs.database import StoreUnavailable, StoreUnusable

_NOW = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"
_COLUMNS = (
    "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
)
_BUSY_SECONDS = 5.0
# Checking every page of a larger file would hold up the host's start for more than a second or so.
_CHECKED_BYTES = 256 << 20
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class SqliteConnection:
    def __init__(self, uri: str) -> None:
        with _explained():
            self._db = sqlite3.connect(
                uri,
                _BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=256,
                uri=True,
            )

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        try:
            return self._db.execute(sql.replace("{now}", _NOW), parameters).rowcount
        except sqlite3.Error as error:
            raise _problem(error) from None

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with _explained():
            return self._db.execute(sql.replace("{now}", _NOW), parameters).fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._db.in_transaction:
                self.execute("ROLLBACK")

    def used_bytes(self) -> int:
        sizes = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(
            self.query(f"SELECT (page_count - freelist_count) * page_size FROM {sizes}")[0][0]
        )

    def adopt(self, host: int) -> None:
        pass

    def disconnect(self, host: int) -> None:
        pass  # Only the operating system can take a lock from another process.

    def interrupt(self) -> None:
        pass  # A statement can only be waiting for the disk, or for a lock for a bounded time.

    def close(self) -> None:
        self._db.close()

    def make_tables_if_new(self) -> None:
        with self.transaction():
            if not self.query(_COLUMNS):
                schema.create(self, "INTEGER PRIMARY KEY", "BLOB")
            schema.check(self, self.query(_COLUMNS))


class _LastingConnection(SqliteConnection):
    def close(self) -> None:
        """Stays open, since a database in memory ends with its connection."""


class MemoryDatabase:
    name = "in memory"
    readers = 0

    def __init__(self) -> None:
        self._connection: SqliteConnection | None = None

    def connect(self) -> SqliteConnection:
        if self._connection is None:
            _check_library()
            connection = _LastingConnection(":memory:")
            connection.execute("PRAGMA temp_store = MEMORY")
            connection.make_tables_if_new()
            self._connection = connection
        return self._connection

    def others_have_exited(self) -> bool:
        return False

    def close(self) -> None:
        self._connection = None


class SqliteDatabase:
    """Several hosts on one machine may share the file. Each holds a shared lock on `PATH-lock`."""

    readers = 0

    def __init__(self, path: Path) -> None:
        self.name = f"sqlite:{path}"
        self._path = Path(os.path.realpath(path))
        self._lock: int | None = None
        self._is_alone = False

    def connect(self) -> SqliteConnection:
        if self._lock is None:
            _check_library()
            try:
                self._inspect()
                self._join()
            except OSError as error:
                hint = "its folder must exist, and the host must be able to write there"
                raise StoreUnusable(error.strerror or str(error), hint) from None
        # With this mode, a file that has been removed is not silently replaced by an empty one.
        db = SqliteConnection(f"{self._path.as_uri()}?mode=rw")
        try:
            db.query("PRAGMA journal_mode = WAL")
            # A key must survive a power cut, or its block could run again.
            for setting in ("synchronous = FULL", "fullfsync = ON", "temp_store = MEMORY"):
                db.execute(f"PRAGMA {setting}")
            db.query(f"PRAGMA journal_size_limit = {16 << 20}")
            db.make_tables_if_new()
        except StoreUnavailable:
            db.close()
            raise
        return db

    def _inspect(self) -> None:
        """Checks a file that exists, in a way that cannot change it."""
        if self._path.is_dir():
            raise StoreUnusable("it is a folder", "name a file, such as sqlite:runs.db")
        size = self._path.stat().st_size if self._path.exists() else 0
        if not size:
            return
        if size == 1:  # SQLite would take it for an empty file, and write over it.
            raise schema.damaged("file is not a database")
        # Even a reader would leave a log and its index beside a file that has none.
        mode = "mode=ro" if os.path.exists(f"{self._path}-wal") else "immutable=1"
        with contextlib.closing(SqliteConnection(f"{self._path.as_uri()}?{mode}")) as db:
            if columns := db.query(_COLUMNS):
                schema.check(db, columns)
            if size <= _CHECKED_BYTES and db.query("PRAGMA quick_check(1)") != [("ok",)]:
                raise schema.damaged("SQLite's check of its pages failed")

    def _join(self) -> None:
        if not self._path.exists():  # Outputs are for the host's own user alone.
            os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
        lock = os.open(f"{self._path}-lock", os.O_CREAT | os.O_RDWR, 0o600)
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._is_alone = True
        if not self._is_alone:
            fcntl.flock(lock, fcntl.LOCK_SH)
        self._lock = lock

    def others_have_exited(self) -> bool:
        was_alone, self._is_alone = self._is_alone, False
        if was_alone and self._lock is not None:
            # The caller is in a transaction, so no other host can register before it has acted.
            fcntl.flock(self._lock, fcntl.LOCK_SH)
        return was_alone

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _check_library() -> None:
    if sqlite3.sqlite_version_info < (3, 33):
        raise StoreUnusable(
            f"it needs SQLite 3.33 or newer, and this Python has {sqlite3.sqlite_version}",
            "use another build of Python, or --state postgresql://...",
        )


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _problem(error) from None


def _problem(error: sqlite3.Error) -> StoreUnavailable:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(_DAMAGE):
        return schema.damaged(str(error))
    if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
        return StoreUnusable(str(error), "the host must be able to write the file and its folder")
    return StoreUnavailable(str(error))
