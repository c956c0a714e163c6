"""The statements for block state. Each function blocks, and can safely be repeated."""

import hashlib

from blockhost.model.state import StateError
from blockhost.storage.runs.database import Connection
from blockhost.storage.state import StateKey

# Each value counts as this much more than its text, so that tiny ones are bounded too.
_ENTRY_BYTES = 256
_ONE_VALUE = "FROM blockhost_state WHERE owner = ? AND name = ?"


def get(db: Connection, key: StateKey) -> bytes | None:
    rows = db.query(f"SELECT value {_ONE_VALUE}", _columns(key))
    return rows[0][0] if rows else None


def put(
    db: Connection, key: StateKey, value: bytes | None, quota: int, no_room: str, host: int
) -> None:
    """Stores the value, or with None deletes it. Raises StateError.

    If `no_room` is not empty, it is the error for a value that grows. If `host` is not 0, the
    change is made only while that host has not been declared lost.
    """
    owner, name = _columns(key)
    with db.transaction():
        if host and not db.execute("UPDATE blockhost_hosts SET id = id WHERE id = ?", [host]):
            raise StateError("block state cannot be changed by a run that was declared lost")
        # This also locks the user's row, so that two hosts cannot both take the last room.
        db.execute(
            "INSERT INTO blockhost_users VALUES (?, 0) "
            "ON CONFLICT (owner) DO UPDATE SET used = blockhost_users.used",
            [owner],
        )
        [(used, before)] = db.query(
            f"SELECT used, (SELECT length(value) {_ONE_VALUE}) "
            "FROM blockhost_users WHERE owner = ?",
            [owner, name, owner],
        )
        growth = _size(name, None if value is None else len(value)) - _size(name, before)
        if growth > 0 and used + growth > quota:
            raise StateError(
                f"this user's block state is full (--max-user-state {quota:,}); "
                "delete values that are no longer needed"
            )
        if growth > 0 and no_room:
            raise StateError(no_room)
        if value is None:
            db.execute(f"DELETE {_ONE_VALUE}", [owner, name])
        else:
            db.execute(
                "INSERT INTO blockhost_state VALUES (?, ?, ?) "
                "ON CONFLICT (owner, name) DO UPDATE SET value = excluded.value",
                [owner, name, value],
            )
        if not used + growth:
            db.execute("DELETE FROM blockhost_users WHERE owner = ?", [owner])
        elif growth:
            db.execute(
                "UPDATE blockhost_users SET used = ? WHERE owner = ?", [used + growth, owner]
            )


def _columns(key: StateKey) -> tuple[bytes, bytes]:
    # A user_id may be longer than PostgreSQL can index. No UTF-8 text has the byte between them.
    owner = hashlib.sha256(key.caller.encode() + b"\xff" + key.user_id.encode()).digest()
    return owner, key.name.encode()


def _size(name: bytes, length: int | None) -> int:
    return 0 if length is None else _ENTRY_BYTES + len(name) + length
