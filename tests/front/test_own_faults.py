"""A fault in the front's own code costs one run at most, and no worker."""

import asyncio
import sys

import pytest

from blockhost.server import upkeep
from tests.support.host import Host, wait_for
from tests.support.probes import Running

# Runs the host with methods that raise once when a file with their name appears.
FAULTY = """
import os, sys
from blockhost.cli.main import main
from blockhost.host.logs import Log
from blockhost.host.report import RunReport
from blockhost.server.grpc.stream import Stream
from blockhost.supervisor.scheduling.pool import Pool

def sabotage(kind, name, folder=sys.argv.pop(1)):
    real, trigger = getattr(kind, name), os.path.join(folder, name)
    def method(*args):
        if os.path.exists(trigger):
            os.unlink(trigger)
            raise RuntimeError(f"fault in {name}")
        return real(*args)
    setattr(kind, name, method)

for each in [(Stream, "on_frames"), (Stream, "on_final"), (RunReport, "log_line"),
             (RunReport, "end"), (Pool, "tick"), (Log, "_write_pending")]:
    sabotage(*each)
main()
"""


@pytest.fixture(scope="module")
def triggers(tmp_path_factory):
    return tmp_path_factory.mktemp("triggers")


@pytest.fixture(scope="module")
def host(noisy, triggers):
    command = [sys.executable, "-c", FAULTY, triggers]
    with Host(noisy, "--workers", 1, "--max-workers", 1, command=command) as started:
        yield started


@pytest.mark.parametrize(
    ("method", "code"),
    [
        ("on_frames", "INTERNAL"),
        ("on_final", "INTERNAL"),
        ("log_line", "DONE"),
        ("end", "DONE"),
        ("tick", "DONE"),
        ("_write_pending", "DONE"),
    ],
)
def test_the_neighbour_and_the_worker_go_on(host, triggers, gate, method, code):
    neighbour = Running(host, "Gated", {"gate": gate})
    (triggers / method).touch()
    assert host.run("Chatty").code == code
    wait_for(lambda: f"fault in {method}" in host.log())
    gate.touch()
    assert neighbour.finish().code == "DONE"
    assert host.run("Chatty").values == [neighbour.pid]


def test_a_background_task_is_logged_and_restarted(monkeypatch, caplog):
    monkeypatch.setattr(upkeep, "_RESTART_SECONDS", 0)
    faults = [KeyError(), OSError()]

    async def work():
        if faults:
            raise faults.pop()

    asyncio.run(upkeep.keep_running("chore", work))
    assert [record.exc_info[0] for record in caplog.records] == [OSError, KeyError]
