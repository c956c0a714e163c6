"""Measures how the run store bears many runs: `make bench-store`.

It times the host's own statements, without a host. Each run has a key of 36 characters and one
output of 40 bytes.
"""

import argparse
import contextlib
import random
import statistics
import tempfile
import time
import uuid
from pathlib import Path

import msgspec

from blockhost.model.keyed import RunState, StoreSettings
from blockhost.storage.runs import tables
from blockhost.storage.runs.opening import database_for
from blockhost.storage.runs.records import Chunk, Claim, Ending
from tests.support.postgres import Postgres

_GROUP, _DAY_MS = 1000, 86_400_000


def _key(number):
    return b"\xff" + str(uuid.uuid5(uuid.NAMESPACE_OID, str(number))).encode()


class Store:
    def __init__(self, settings):
        self.runs = 0
        self._path, self._database = settings.sqlite_path, database_for(settings)
        self._db = self._database.connect()
        self._host, _ = tables.register(self._db, self._database, _DAY_MS, _DAY_MS)

    def add(self, count):
        """Stores runs as a host does: first their keys, and then their outputs and endings."""
        for _ in range(count // _GROUP):
            numbers, first = range(self.runs, self.runs + _GROUP), self._host << tables.RUN_BITS
            block = str(uuid.uuid4())
            claims = [Claim(_key(n), bytes(16), block, block, None, first + n) for n in numbers]
            records = [Chunk(each.id, 40, 1, [bytes(40)]) for each in claims]
            records += [Ending(each.id, RunState.DONE, bytes(16), False) for each in claims]
            tables.write(self._db, self._host, _DAY_MS, _DAY_MS, claims, [])
            tables.write(self._db, self._host, _DAY_MS, _DAY_MS, [], records)
            self.runs += _GROUP

    def fill(self, count):
        """Stores the same rows as `add` in two statements, which is many times quicker."""
        key = "randomblob(37)" if self._path else "convert_to('/' || gen_random_uuid(), 'UTF8')"
        block, later = str(uuid.uuid4()), f"{{now}} + {_DAY_MS}"
        numbers = f"n(id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n WHERE id < {count - 1})"
        if not self._path:
            self._db.execute("SET statement_timeout = 0")
        self._db.execute(
            f"WITH RECURSIVE {numbers} INSERT INTO blockhost_runs "
            f"SELECT id, {key}, ?, ?, ?, ?, ?, {later} FROM n",
            [bytes(16), block, block, int(RunState.DONE), bytes(16)],
        )
        self._db.execute(
            "INSERT INTO blockhost_outputs SELECT id, 40, 1, ? FROM blockhost_runs",
            [msgspec.msgpack.encode([bytes(40)])],
        )
        self.runs = count

    def random_keys(self, count):
        ids = random.Random(1).choices(range(self.runs), k=count)
        keys = {run.id: run.key for run in tables.find_by_id(self._db, ids)}
        return [keys[id] for id in ids]

    def time_a_lookup(self, key):
        """Returns the seconds to find a run and to read its outputs."""
        began = time.perf_counter()
        [run] = tables.find(self._db, [key])
        [_] = tables.read(self._db, run.id, 0, 0)
        return time.perf_counter() - began

    def expire_all_but(self, count):
        """Makes the older runs due, so as not to wait for them, and removes them as a host does."""
        first_kept = (self._host << tables.RUN_BITS) + self.runs - count
        self._db.execute("UPDATE blockhost_runs SET expires = 0 WHERE id < ?", [first_kept])
        while tables.expire(self._db):
            pass
        assert self._db.query("SELECT count(*) FROM blockhost_runs") == [(min(count, self.runs),)]
        if not self._path:  # Autovacuum would come only after a minute.
            self._db.execute("VACUUM blockhost_runs, blockhost_outputs")

    def size(self):
        """Returns the bytes of its tables and indexes, with their free space."""
        if self._path:
            self._db.query("PRAGMA wal_checkpoint(TRUNCATE)")
            return self._path.stat().st_size
        sizes = (f"pg_total_relation_size('blockhost_{name}')" for name in ("runs", "outputs"))
        return self._db.query(f"SELECT {' + '.join(sizes)}")[0][0]

    def close(self):
        self._db.close()
        self._database.close()


def measure(new_settings, runs, kept, lookups):
    """Returns each store's 10th percentile of a lookup, and the sizes as runs come and go."""
    with contextlib.ExitStack() as stack:
        small, large, level = (
            stack.enter_context(contextlib.closing(Store(new_settings()))) for _ in range(3)
        )
        small.fill(1000)
        large.fill(runs)
        # Taking turns gives both stores the same share of the machine's noise.
        keys = zip(small.random_keys(lookups), large.random_keys(lookups), strict=True)
        pairs = [(small.time_a_lookup(one), large.time_a_lookup(other)) for one, other in keys]
        sizes = []
        for _ in range(10):
            for _ in range(4):
                level.add(kept // 4)
                level.expire_all_but(kept)
            sizes.append(level.size())
        # On a busy machine, a median would mostly be the wait for a CPU.
        return [statistics.quantiles(each, n=10)[0] for each in zip(*pairs, strict=True)], sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000, help="in the large store")
    parser.add_argument("--kept", type=int, default=8000, help="while others expire")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        for name, new_settings in {
            "SQLite": lambda: StoreSettings(sqlite_path=Path(folder, uuid.uuid4().hex)),
            "PostgreSQL": lambda: StoreSettings(postgres_url=postgres.new_database()),
        }.items():
            (few, many), sizes = measure(new_settings, options.runs, options.kept, 2000)
            print(
                f"{name}\n  a lookup: {few * 1e6:.0f} µs among 1,000 runs, "
                f"{many * 1e6:.0f} µs among {options.runs:,}\n"
                f"  MB after each {options.kept:,} new runs, with as many kept:",
                *(f"{size / 1e6:.1f}" for size in sizes),
                flush=True,
            )


if __name__ == "__main__":
    main()
