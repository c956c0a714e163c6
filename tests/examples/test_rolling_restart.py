"""Three replicas behind the Go client's balancing, under the load of examples/load."""

import contextlib
import json
import signal
import subprocess

import pytest

from tests.clients.drivers import BUILT
from tests.examples.pool import program, running
from tests.support.host import wait_for

pytestmark = [*BUILT, pytest.mark.parametrize("multiplex", [False, True])]


@contextlib.contextmanager
def load(pool, hosts, multiplex):
    """Yields a dict that holds the program's tally once the block has ended."""
    addresses = ",".join(host.address for host in hosts)
    flags = [f"-hosts={addresses}", f"-token-file={pool.token_file}", "-block=Work", "-input={}"]
    flags.append(f"-multiplex={multiplex}")
    with running(program("load"), *flags, stdout=subprocess.PIPE) as process:
        tally = {}
        yield tally
        process.send_signal(signal.SIGINT)
        tally.update(json.loads(process.communicate(timeout=60)[0]))


def wait_until_busy(pool, name):
    wait_for(lambda: len(pool.journal("work", name)) >= 200, 60)


def test_a_rolling_restart_loses_no_run_and_repeats_none(pool, multiplex):
    old = {name: pool.start(name) for name in ("a", "b", "c")}
    with load(pool, old.values(), multiplex) as tally:
        for name, host in old.items():
            wait_until_busy(pool, name)
            assert host.stop() == 0
            pool.start(f"new {name}", address=host.address)
            wait_until_busy(pool, f"new {name}")

    assert tally["lost"] == 0
    ran = sorted(int(entry["node_exec_id"]) for entry in pool.journal("work"))
    assert ran == list(range(1, tally["runs"] + 1))


def test_a_host_that_is_killed_does_lose_runs_and_none_is_repeated(pool, multiplex):
    hosts = [pool.start("a"), pool.start("b")]
    with load(pool, hosts, multiplex) as tally:
        wait_until_busy(pool, "a")
        hosts[0].process.kill()

    assert tally["lost"] > 0
    ran = [entry["node_exec_id"] for entry in pool.journal("work")]
    assert len(ran) == len(set(ran))
