"""The statements for keyed runs. Each function blocks, and can safely be repeated.

That is how a commit with an unknown outcome is resolved: the same write is made again. Every write
first renews its host's row, which locks the row. The repeat therefore waits for the first attempt
to commit or fail, and a host that has been declared lost can write nothing more.
"""

import secrets
from collections.abc import Sequence

import msgspec

from blockhost.model.keyed import RunState
from blockhost.storage.runs.database import Connection, Database, in_rows, marks
from blockhost.storage.runs.records import Chunk, Claim, DeclaredLost, Ending, StoredRun
from blockhost.storage.runs.schema import damaged

RUN_BITS = 36
"""A run's id is its host's id, followed by this many bits of a counter."""
# A run whose key is free again stays this long, for those who follow it on other hosts.
_FREED_MS = 60_000
_READ_BYTES = 256 * 1024
_EXPIRED_RUNS, _EXPIRED_BYTES = 500, 32 << 20
_IN_QUERY = 500
_RUNNING, _FAILED = int(RunState.RUNNING), int(RunState.FAILED)

_WITH_LAST_CHUNK = (
    "blockhost_runs r LEFT JOIN blockhost_outputs o ON o.run = r.id "
    "AND o.size = (SELECT max(size) FROM blockhost_outputs WHERE run = r.id)"
)
_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(list[bytes]).decode


def register(db: Connection, database: Database, lease_ms: int, keep_ms: int) -> tuple[int, int]:
    """Returns a new id for this host, and how many runs of earlier hosts were ended as lost."""
    with db.transaction():
        lost = 0
        if database.others_have_exited():
            for (host,) in db.query("SELECT id FROM blockhost_hosts"):
                lost += _remove_host(db, host, keep_ms)
        # A counter could give a live host's id away again, after a restore from a backup.
        while True:
            host = 1 + secrets.randbelow(2 ** (63 - RUN_BITS) - 1)
            runs = "SELECT 1 FROM blockhost_runs WHERE id BETWEEN ? AND ? LIMIT 1"
            insert = "INSERT INTO blockhost_hosts VALUES (?, {now} + ?) ON CONFLICT DO NOTHING"
            if not db.query(runs, _runs_of(host)) and db.execute(insert, [host, lease_ms]):
                return host, lost


def _renew(db: Connection, host: int, lease_ms: int) -> None:
    """Extends the host's time. Raises DeclaredLost."""
    sql = "UPDATE blockhost_hosts SET expires = {now} + ? WHERE id = ?"
    if not db.execute(sql, [lease_ms, host]):
        raise DeclaredLost


def write(
    db: Connection,
    host: int,
    lease_ms: int,
    keep_ms: int,
    claims: Sequence[Claim],
    records: Sequence[Chunk | Ending],
) -> dict[bytes, StoredRun | None]:
    """Commits all of these, or raises DeclaredLost.

    Returns the run of each claimed key, or None if that run has just given the key up. The result
    is empty if every claim succeeded.
    """
    chunks = [(c.run, c.size, c.outputs, _encode(c.frames)) for c in records if type(c) is Chunk]
    endings = [each for each in records if type(each) is Ending]
    db.adopt(host)
    with db.transaction():
        _renew(db, host, lease_ms)
        holders = _claim(db, claims) if claims else {}
        for rows, values in in_rows(chunks):
            db.execute(
                f"INSERT INTO blockhost_outputs VALUES {rows} ON CONFLICT DO NOTHING", values
            )
        _end(db, [each for each in endings if not each.frees_key], keep_ms, "")
        freed = [each for each in endings if each.frees_key]
        _end(db, freed, _FREED_MS, ", key = NULL, request = NULL")
    return holders


def _claim(db: Connection, claims: Sequence[Claim]) -> dict[bytes, StoredRun | None]:
    # Hosts that take the same keys in the same order cannot deadlock.
    wanted = sorted((c.key, c.id, c.request, c.run_id, c.block_id, _RUNNING) for c in claims)
    insert = "INSERT INTO blockhost_runs (key, id, request, run_id, block_id, state)"
    taken = sum(
        db.execute(f"{insert} VALUES {rows} ON CONFLICT DO NOTHING", values)
        for rows, values in in_rows(wanted)
    )
    if taken == len(claims):
        return {}
    keys = [claim.key for claim in claims]
    found = {run.key: run for run in find(db, keys)}
    return {key: found.get(key) for key in keys}


def _end(db: Connection, endings: Sequence[Ending], keep_ms: int, more: str) -> None:
    for rows, values in in_rows([(each.run, int(each.state), each.final) for each in endings]):
        db.execute(
            "UPDATE blockhost_runs SET state = v.column2, final = v.column3, "
            f"expires = {{now}} + ?{more} FROM (VALUES {rows}) AS v WHERE id = v.column1",
            [keep_ms, *values],
        )


def find(db: Connection, keys: Sequence[bytes]) -> list[StoredRun]:
    return _select(db, "key", keys)


def find_by_id(db: Connection, ids: Sequence[int]) -> list[StoredRun]:
    return _select(db, "id", ids)


def _select(db: Connection, column: str, values: Sequence[object]) -> list[StoredRun]:
    found: list[StoredRun] = []
    for start in range(0, len(values), _IN_QUERY):
        some = values[start : start + _IN_QUERY]
        sql = (
            "SELECT id, key, request, run_id, block_id, state, final, coalesce(size, 0), "
            f"coalesce(outputs, 0) FROM {_WITH_LAST_CHUNK} WHERE {column} IN ({marks(some)})"
        )
        found += map(StoredRun._make, db.query(sql, some))
    return found


def read(db: Connection, run: int, position: int, outputs: int) -> list[Chunk] | None:
    """Returns the next few chunks that reach this count of outputs, or None if the run is gone."""
    after = "FROM blockhost_outputs WHERE run = ? AND size > ? AND outputs >= ?"
    rows = db.query(
        f"SELECT size, outputs, frames {after} "
        f"AND size <= (SELECT size {after} ORDER BY size LIMIT 1) + ? ORDER BY size",
        [run, position, outputs, run, position, outputs, _READ_BYTES],
    )
    if not (rows or find_by_id(db, [run])):
        return None
    try:
        return [Chunk(run, size, count, _decode(frames)) for size, count, frames in rows]
    except msgspec.DecodeError:
        raise damaged("the outputs of a run cannot be read") from None


def ask_to_cancel(db: Connection, run: int) -> None:
    db.execute("INSERT INTO blockhost_cancels VALUES (?) ON CONFLICT DO NOTHING", [run])


def cancels_for(db: Connection, host: int) -> list[int]:
    """Returns those runs of this host that another has asked it to cancel."""
    sql = "SELECT run FROM blockhost_cancels WHERE run BETWEEN ? AND ?"
    return [run for (run,) in db.query(sql, _runs_of(host))]


def declare_lost(db: Connection, own: int, keep_ms: int) -> int:
    """Ends the runs of every other host whose time has passed, and returns their number."""
    lost = 0
    for (host,) in db.query(
        "SELECT id FROM blockhost_hosts WHERE expires < {now} AND id <> ?", [own]
    ):
        db.disconnect(host)
        with db.transaction():
            if db.execute("DELETE FROM blockhost_hosts WHERE id = ? AND expires < {now}", [host]):
                lost += _remove_host(db, host, keep_ms)
    return lost


def leave(db: Connection, host: int, keep_ms: int) -> None:
    with db.transaction():
        _remove_host(db, host, keep_ms)


def _remove_host(db: Connection, host: int, keep_ms: int) -> int:
    db.execute("DELETE FROM blockhost_hosts WHERE id = ?", [host])
    # The sum keeps the database from reading every run that the host ever had.
    return db.execute(
        "UPDATE blockhost_runs SET state = ?, expires = {now} + ? "
        "WHERE expires IS NULL AND id + 0 BETWEEN ? AND ?",
        [_FAILED, keep_ms, *_runs_of(host)],
    )


def expire(db: Connection) -> bool:
    """Removes some of the runs whose time has passed, and returns whether more may be due."""
    if db.query("SELECT 1 FROM blockhost_cancels LIMIT 1"):
        running = "SELECT 1 FROM blockhost_runs WHERE id = run AND expires IS NULL"
        db.execute(f"DELETE FROM blockhost_cancels WHERE NOT EXISTS ({running})")
    due = db.query(
        "SELECT id, coalesce((SELECT max(size) FROM blockhost_outputs WHERE run = id), 0) "
        f"FROM blockhost_runs WHERE expires < {{now}} ORDER BY expires LIMIT {_EXPIRED_RUNS}"
    )
    ids, room = [], _EXPIRED_BYTES
    for run, size in due:
        ids.append(run)
        if (room := room - size) < 0:
            break
    if ids:
        with db.transaction():
            db.execute(f"DELETE FROM blockhost_runs WHERE id IN ({marks(ids)})", ids)
            db.execute(f"DELETE FROM blockhost_outputs WHERE run IN ({marks(ids)})", ids)
    return room < 0 or len(due) == _EXPIRED_RUNS


def _runs_of(host: int) -> tuple[int, int]:
    return host << RUN_BITS, ((host + 1) << RUN_BITS) - 1
