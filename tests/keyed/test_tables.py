"""The statements of the run store, on each database, without a host."""

import contextlib

import pytest

from blockhost.model.keyed import RunState, StoreSettings
from blockhost.model.state import StateError
from blockhost.storage.runs import tables, values
from blockhost.storage.runs.opening import database_for
from blockhost.storage.runs.records import Chunk, Claim, DeclaredLost, Ending
from blockhost.storage.state import StateKey
from tests.keyed.kit import POSTGRES
from tests.support.postgres import postgres  # noqa: F401

LONG, PAST = 10**9, -1000


class Store:
    def __init__(self, settings, lease=LONG):
        self.database = database_for(settings)
        self.db = self.database.connect()
        self.host, _ = tables.register(self.db, self.database, lease, LONG)
        self.last = self.host << tables.RUN_BITS

    def claims(self, *keys):
        first, self.last = self.last + 1, self.last + len(keys)
        return [Claim(key, b"hash", "run", "block", None, first + n) for n, key in enumerate(keys)]

    def write(self, claims=(), records=(), lease=LONG, keep=LONG):
        return tables.write(self.db, self.host, lease, keep, claims, records)

    def fill(self, keys, keep=LONG):
        claims = self.claims(*keys)
        chunks = [Chunk(claim.id, 100, 1, [bytes(100)]) for claim in claims]
        endings = [Ending(claim.id, RunState.DONE, b"final", False) for claim in claims]
        self.write(claims, chunks + endings, keep=keep)

    def count(self, table):
        return self.db.query(f"SELECT count(*) FROM blockhost_{table}")[0][0]

    def close(self):
        self.db.close()
        self.database.close()


@pytest.fixture(params=["memory", "sqlite", POSTGRES])
def store(request, tmp_path):
    settings = StoreSettings(sqlite_path=tmp_path / "db" if request.param == "sqlite" else None)
    if request.param == "postgres":
        settings = StoreSettings(postgres_url=request.getfixturevalue("postgres").new_database())
    with contextlib.closing(Store(settings)) as opened:
        yield opened


def test_a_write_can_be_repeated(store):
    mine, twin = store.claims(b"k", b"k")
    records = [Chunk(mine.id, 3, 1, [b"abc"]), Ending(mine.id, RunState.DONE, b"final", False)]
    for _ in range(2):
        assert store.write([mine, twin], records)[b"k"].id == mine.id
    [run] = tables.find(store.db, [b"k"])
    assert (run.state, run.final, run.size, run.outputs) == (RunState.DONE, b"final", 3, 1)
    assert tables.read(store.db, mine.id, 0, 0) == records[:1]


def test_giving_a_key_up_twice_does_not_take_it_from_its_next_run(store):
    first, second = store.claims(b"k", b"k")
    unbegun = Ending(first.id, RunState.FAILED, b"final", True)
    store.write([first], [unbegun])
    assert store.write([second], [unbegun]) == {}
    assert tables.find(store.db, [b"k"])[0].id == second.id
    assert tables.find_by_id(store.db, [first.id])[0].request is None


def test_a_host_that_was_declared_lost_writes_nothing(store):
    store.fill([b"ended"])
    running, late = store.claims(b"running", b"late")
    store.write([running])
    assert tables.declare_lost(store.db, 0, LONG) == 0
    store.write(lease=PAST)
    other = store.database.connect()
    assert tables.declare_lost(other, store.host, LONG) == 0
    assert tables.declare_lost(other, 0, LONG) == 1
    store.db.close()
    store.db = other
    with pytest.raises(DeclaredLost):
        store.write([late], [Ending(running.id, RunState.DONE, b"final", False)])
    with pytest.raises(StateError, match="declared lost"):
        values.put(other, StateKey("", "", "k"), b"1", LONG, "", store.host)
    found = {run.key: run.state for run in tables.find(other, [b"ended", b"running", b"late"])}
    assert found == {b"ended": RunState.DONE, b"running": RunState.FAILED}


def test_expiry_removes_all_of_an_ended_run_and_nothing_of_another(store):
    [running] = store.claims(b"running")
    store.write([running], [Chunk(running.id, 1, 1, [b"a"])], keep=PAST)
    store.fill([b"kept"])
    store.fill([b"%d" % n for n in range(700)], keep=PAST)
    [gone] = tables.find(store.db, [b"1"])
    for run in (gone, running):
        tables.ask_to_cancel(store.db, run.id)
    assert [tables.expire(store.db) for _ in range(2)] == [True, False]
    assert (store.count("runs"), store.count("outputs")) == (2, 2)
    assert tables.cancels_for(store.db, store.host) == [running.id]
    assert tables.read(store.db, gone.id, 0, 0) is None


def test_deleting_every_value_leaves_no_trace_of_the_user(store):
    key = StateKey("caller", "user", "k")
    for value in (b"1", b"22", b"22", None, None):
        values.put(store.db, key, value, LONG, "", 0)
        assert values.get(store.db, key) == value
    assert store.count("users") == store.count("state") == 0


def test_the_file_stays_level_while_runs_expire(tmp_path):
    with contextlib.closing(Store(StoreSettings(sqlite_path=tmp_path / "db"))) as store:
        pages = []
        for turn in range(8):
            store.fill([b"%d/%d" % (turn, n) for n in range(499)], keep=PAST)
            tables.expire(store.db)
            pages += store.db.query("PRAGMA page_count")[0]
        assert pages[-1] <= pages[0] + 2


def test_no_statement_does_more_work_in_a_larger_store():
    def steps():
        counted = []
        store.db._db.set_progress_handler(lambda: counted.append(1), 1)
        store.fill([b"new %d" % store.last, b"5"])
        [run] = tables.find(store.db, [b"5"])
        tables.find_by_id(store.db, [run.id])
        tables.read(store.db, run.id, 0, 0)
        tables.expire(store.db)
        tables.leave(store.db, store.host, LONG)
        store.db._db.set_progress_handler(None, 1)
        store.db.execute("INSERT INTO blockhost_hosts VALUES (?, 0)", [store.host])
        return len(counted)

    with contextlib.closing(Store(StoreSettings())) as store:
        store.fill([b"%d" % n for n in range(50)])
        few = steps()
        store.fill([b"more %d" % n for n in range(5000)])
        assert steps() <= few + 20
