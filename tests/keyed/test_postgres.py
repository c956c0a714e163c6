"""What a host does when PostgreSQL restarts, hangs, loses an answer or refuses it."""

import asyncio
import contextlib
import select
import socket
import threading

import pytest

from blockhost.model.keyed import StoreSettings
from blockhost.storage.runs import tables, threads
from blockhost.storage.runs.database import StoreUnavailable, StoreUnusable
from blockhost.storage.runs.opening import database_for
from tests.keyed.kit import BLOCKS, Work, is_refused, refusal, serve
from tests.support.host import Result, cli, wait_for
from tests.support.postgres import PASSWORD, postgres, query  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.toolchains
WAIT = {"wait": "go"}


class CommitCutter:
    """Passes connections on to the server, and can drop them around a claim's commit."""

    def __init__(self, port):
        self.cut = ""
        """Drops the next such connection "before" or "after" the server has committed."""
        self.stays_down = self.is_down = False
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        has_claim = is_committing = False
        with client, socket.create_connection(("127.0.0.1", self._port)) as server:
            while not self.is_down:
                source = select.select([client, server], [], [])[0][0]
                try:
                    data = source.recv(65536)
                except OSError:
                    return
                if source is client and self.cut:
                    has_claim = has_claim or b"INSERT INTO blockhost_runs" in data
                    is_committing = has_claim and b"COMMIT" in data
                if is_committing and (self.cut == "before" or source is server):
                    self.cut, self.is_down = "", self.stays_down
                    return
                if not data:
                    return
                (server if source is client else client).sendall(data)


def test_a_commit_with_an_unknown_outcome_runs_the_block_once(postgres, tmp_path):
    direct = postgres.new_database()
    with contextlib.closing(CommitCutter(postgres.port)) as relay:
        url = direct.replace(f":{postgres.port}/", f":{relay.port}/") + "?sslmode=disable"
        with serve(url) as host:
            for relay.cut in ("before", "after"):
                work = Work(tmp_path, 1)
                result = work.run(host)
                assert not relay.cut and not result.frames[0].started.attached
                assert (result.values, work.times("began")) == ([1], 1)

            # The host cannot learn that it has the key, so it refuses and later gives the key up.
            relay.cut, relay.stays_down, work = "after", True, Work(tmp_path, 1)
            assert refusal(lambda: work.run(host))[0] == "UNAVAILABLE"
            assert query(direct, "SELECT count(key) FROM blockhost_runs") == [(3,)]
            relay.is_down = False
            wait_for(lambda: is_refused(lambda: work.status(host)) == "NOT_FOUND")
            assert (work.run(host).values, work.times("began")) == ([1], 1)


def test_runs_outlast_a_restart_and_the_password_stays_out_of_the_log(postgres, tmp_path):
    url = postgres.new_database()
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbf" + PASSWORD.encode() + b"\r\n")
    from_file = url.replace(f":{PASSWORD}", ""), "--state-password-file", tmp_path / "password"
    work = Work(tmp_path, "a", WAIT, {"text": 100_000, "times": 20})
    with contextlib.ExitStack() as hosts:
        host = hosts.enter_context(
            serve("", "--host-lost-after", "5m", env={"BLOCKHOST_STATE": url})
        )
        _, frames = work.begin(host, 1)
        with postgres.stopped():
            work.let()
            assert refusal(lambda: Work(tmp_path).run(host))[0] == "UNAVAILABLE"
            assert refusal(lambda: work.status(host))[0] == "UNAVAILABLE"
            assert host.run("Steps", Work(tmp_path, 1).input).values == [1]
            stateful = host.run("Steps", Work(tmp_path, {"get": "k"}).input)
            assert "run store is unavailable" in stateful.error.message
            late = hosts.enter_context(serve(*from_file))
            assert not work.times("ended"), "the block has to wait for the store"
        result = Result.of(frames)
        assert (len(result.values), result.code) == (21, "DONE")
        wait_for(lambda: not is_refused(lambda: work.status(late)))
        assert work.run(late).frames[1:] == result.frames[1:]
    assert "is unavailable" in host.log() and "available again" in host.log()
    assert PASSWORD not in host.log() + late.log()


def test_in_a_long_outage_nobody_waits_and_the_block_is_stopped(postgres, tmp_path):
    work = Work(tmp_path, "a", WAIT)
    with serve(postgres.new_database(), "--host-lost-after", "500ms", "--max-runs", 1) as host:
        _, frames = work.begin(host, 1)
        with postgres.stopped():
            assert is_refused(lambda: list(frames)) == "UNAVAILABLE"
            wait_for(lambda: work.times("ended"))
            wait_for(lambda: not is_refused(lambda: host.run("Steps", Work(tmp_path).input)))
        wait_for(lambda: not is_refused(lambda: work.status(host)))
        result = work.run(host)
        assert (result.values, result.code, work.times("began")) == (["a"], "HOST_LOST", 1)


async def test_a_server_that_hangs_is_given_up_on(postgres, monkeypatch):
    pool = threads.Threads(database_for(StoreSettings(postgres_url=postgres.new_database())), 1)
    assert await pool.call(tables.find, [b"k"]) == []
    with postgres.paused(), monkeypatch.context() as patch:
        patch.setattr(threads, "PATIENCE_SECONDS", 0.2)
        with pytest.raises(StoreUnavailable, match="did not answer"):
            await pool.call(tables.find, [b"k"])
    assert await pool.call(tables.find, [b"k"]) == []
    await pool.close(60)


async def test_hosts_that_start_together_make_the_tables_once(postgres):
    database = database_for(StoreSettings(postgres_url=postgres.new_database()))
    for db in await asyncio.gather(*(asyncio.to_thread(database.connect) for _ in range(4))):
        assert db.query("SELECT version FROM blockhost_format") == [(1,)]
        db.close()


def test_a_newer_or_damaged_store_is_refused(postgres):
    url = postgres.new_database()
    query(url, "CREATE TABLE orders (id int)")
    database = database_for(StoreSettings(postgres_url=url))
    database.connect().close()
    for change, problem in (
        ("DROP TABLE blockhost_runs", "blockhost_runs.id is missing"),
        ("UPDATE blockhost_format SET version = 2", "format version 2"),
    ):
        query(url, change)
        with pytest.raises(StoreUnusable, match=problem):
            database.connect()
    assert query(url, "SELECT to_regclass('blockhost_runs')") == [(None,)]


def test_a_wrong_password_stops_the_start_and_is_not_shown(postgres):
    url = postgres.new_database().replace(PASSWORD, "a-wrong-one")
    done = cli("serve", BLOCKS, "--workers", 1, "--state", url)
    assert done.returncode == 2 and "password authentication failed" in done.stderr
    assert "a-wrong-one" not in done.stderr
