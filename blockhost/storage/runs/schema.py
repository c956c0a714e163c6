"""The tables of the run store, and the check of their format.

Raise `VERSION` with any change that an earlier host would misread, and keep a sample of each
version in the tests.
"""

from collections.abc import Collection

from blockhost.storage.runs.database import Connection, StoreUnusable

VERSION = 1

_TABLES = {
    "blockhost_format": {"version": "BIGINT NOT NULL"},
    # A host may write only while its row exists. Another removes the row once it has expired.
    "blockhost_hosts": {"id": "{id}", "expires": "BIGINT NOT NULL"},
    "blockhost_runs": {
        "id": "{id}",  # The upper bits are the id of the host that runs it.
        "key": "{bytes} UNIQUE",  # The caller's name and its key. NULL once the key is free again.
        "request": "{bytes}",  # One hash, or two for a request with files.
        "run_id": "TEXT NOT NULL",
        "block_id": "TEXT NOT NULL",
        "state": "INTEGER NOT NULL",
        "final": "{bytes}",  # The final frame. NULL while it runs, and if its host was lost.
        "expires": "BIGINT",  # NULL while it runs.
    },
    "blockhost_outputs": {
        "run": "BIGINT NOT NULL",
        "size": "BIGINT NOT NULL",  # The bytes of the run's frames, up to the end of this row.
        "outputs": "BIGINT NOT NULL",  # Its whole outputs, likewise.
        "frames": "{bytes} NOT NULL",  # A MessagePack array.
    },
    "blockhost_cancels": {"run": "{id}"},
    "blockhost_users": {"owner": "{bytes} PRIMARY KEY", "used": "BIGINT NOT NULL"},
    "blockhost_state": {
        "owner": "{bytes} NOT NULL",  # A hash of the caller's name and the user_id.
        "name": "{bytes} NOT NULL",
        "value": "{bytes} NOT NULL",
    },
}
_PRIMARY_KEYS = {"blockhost_outputs": "run, size", "blockhost_state": "owner, name"}


def create(db: Connection, id_type: str, bytes_type: str) -> None:
    """Makes the tables. Call it in a transaction."""
    for table, columns in _TABLES.items():
        parts = [f"{name} {kind}" for name, kind in columns.items()]
        if table in _PRIMARY_KEYS:
            parts.append(f"PRIMARY KEY ({_PRIMARY_KEYS[table]})")
        body = ", ".join(parts).format(id=id_type, bytes=bytes_type)
        db.execute(f"CREATE TABLE {table} ({body})")
    db.execute("CREATE INDEX blockhost_runs_expires ON blockhost_runs (expires)")
    db.execute("INSERT INTO blockhost_format VALUES (?)", [VERSION])


def check(db: Connection, columns: Collection[tuple[str, str]]) -> None:
    """Raises StoreUnusable unless these pairs of table and column are a store of this version."""
    if ("blockhost_format", "version") not in columns:
        raise damaged("it has tables, but no format version")
    versions = [version for (version,) in db.query("SELECT version FROM blockhost_format")]
    if len(versions) != 1 or not isinstance(versions[0], int) or versions[0] < 1:
        raise damaged("its format version cannot be read")
    if versions[0] > VERSION:
        raise StoreUnusable(
            f"it has format version {versions[0]}, and this blockhost reads version {VERSION}",
            "upgrade blockhost, or give --state another store; nothing was changed",
        )
    for table, names in _TABLES.items():
        for name in names:
            if (table, name) not in columns:
                raise damaged(f"{table}.{name} is missing")


def damaged(problem: str) -> StoreUnusable:
    return StoreUnusable(
        f"it is damaged, or is not a run store: {problem}",
        "nothing was changed; restore it, or give --state another store, "
        "in which every key can run again",
    )
