"""A serving host and files that are broken, slow or edited."""

import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.host import Host, cli, wait_for
from tests.support.probes import BLOCKS, Running, lines, refusal


def block(name, answer="1", prelude=""):
    return (
        f"import asyncio, os, time\nfrom .probe import ProbeBase, is_open\n{prelude}\n"
        f"class {name}(ProbeBase):\n"
        f"    async def run(self, given, **kwargs):\n"
        f"        yield 'pid', os.getpid()\n"
        f"        while given.gate and not is_open(given):\n"
        f"            await asyncio.sleep(0.02)\n"
        f"        yield 'value', {answer}\n"
    )


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "blocks"
    path.mkdir()
    (path / "probe.py").write_text((BLOCKS / "probe.py").read_text())
    (path / "good.py").write_text(block("Good"))
    return path


def failures(host):
    return host.stub.ListBlocks(pb.ListBlocksRequest()).load_failures


def test_a_file_that_hangs_exits_or_crashes_costs_only_itself(folder):
    (folder / "hangs.py").write_text(block("Hangs", prelude="time.sleep(600)"))
    (folder / "exits.py").write_text(block("Exits", prelude="print('noise'); os._exit(0)"))
    (folder / "crashes.py").write_text(
        block("Crashes", prelude="import ctypes; ctypes.string_at(0)")
    )
    with Host(folder, "--import-timeout", 2) as host:
        assert host.run("Good").code == "DONE"
        found = {(f.path.rpartition("/")[2], f.line) for f in failures(host)}
        assert found == {("hangs.py", 3), ("exits.py", 3), ("crashes.py", 3)}
        status, text = refusal(host.start("Crashes"))
        assert status == "NOT_FOUND"
        assert "failed to load" in text


def test_strict_refuses_to_start(folder):
    (folder / "broken.py").write_text("def broken(:\n")
    result = cli("serve", folder, "--strict", "--listen", "127.0.0.1:0")
    assert (result.returncode, result.stdout) == (2, "")
    assert "broken.py:1" in result.stderr


@pytest.mark.parametrize("most", [1, 16])
def test_a_slow_first_import_holds_up_no_other_run(folder, gate, journal, most):
    wait = (
        f"print('importing', file=open({str(journal)!r}, 'a'), flush=True)\n"
        f"while not os.path.exists({str(gate)!r}): time.sleep(0.02)"
    )
    (folder / "slow.py").write_text(block("Slow", prelude=wait))
    gate.touch()
    with Host(folder, "--workers", 1, "--max-workers", most) as host:
        gate.unlink()
        assert host.run("Good").code == "DONE"
        assert len(lines(journal)) == 1, "a worker imports only the blocks that it runs"
        slow = Running(host, "Slow", outputs=0)
        wait_for(lambda: len(lines(journal)) == 2)
        assert host.run("Good").code == "DONE"
        gate.touch()
        assert slow.finish().code == "DONE"


@pytest.mark.parametrize(
    ("fault", "code", "text"),
    [
        ("raise OSError('gone')", "BLOCK_EXCEPTION", "gone"),
        ("os._exit(9)", "WORKER_LOST", "status 9"),
        ("time.sleep(600)", "WORKER_LOST", "to import"),
    ],
)
def test_an_import_that_fails_only_in_a_worker_fails_only_its_runs(folder, gate, fault, code, text):
    prelude = f"if os.path.exists({str(gate)!r}): {fault}"
    (folder / "moody.py").write_text(block("Moody", prelude=prelude))
    with Host(folder, "--import-timeout", 2) as host:
        gate.touch()
        result = host.run("Moody")
        assert (result.code, result.error.block_started) == (code, False)
        assert text in result.error.message
        assert host.run("Good").code == "DONE"
        gate.unlink()
        assert host.run("Moody").code == "DONE"


def test_a_module_may_run_an_event_loop_and_own_main_thread_objects(folder):
    prelude = "import sqlite3; db = sqlite3.connect(''); n = asyncio.run(asyncio.sleep(0, 5))"
    prelude = f"asyncio.get_event_loop_policy().get_event_loop().close(); {prelude}"
    (folder / "eager.py").write_text(
        block("Eager", "db.execute('select ?', [n]).fetchone()", prelude)
    )
    with Host(folder) as host:
        assert host.run("Eager").values[-1] == [5]


def test_a_reload_that_hangs_does_not_hold_up_the_exit(folder, journal):
    with Host(folder, "--reload", "--import-timeout", 600) as host:
        (folder / "hangs.py").write_text(
            f"import time\nopen({str(journal)!r}, 'w')\ntime.sleep(600)"
        )
        wait_for(journal.exists)
        assert host.stop() == 0


def test_without_reload_an_edit_changes_nothing(folder):
    with Host(folder) as host:
        (folder / "good.py").write_text(block("Good", "2"))
        assert host.run("Good").values[-1] == 1


def test_reload_finishes_old_calls_and_survives_a_broken_edit(folder, gate):
    with Host(folder, "--reload") as host:
        old = Running(host, "Good", {"gate": gate})
        (folder / "good.py").write_text(block("Good", "2"))
        wait_for(lambda: host.run("Good").values[-1] == 2)
        gate.touch()
        assert old.finish().values[-1] == 1

        (folder / "good.py").write_text("def broken(:\n")
        (folder / "new.py").write_text(block("New"))
        wait_for(
            lambda: failures(host) and len(host.stub.ListBlocks(pb.ListBlocksRequest()).blocks) == 2
        )
        assert host.run("Good").values[-1] == 2
        assert host.run("New").code == "DONE"

        (folder / "good.py").unlink()
        wait_for(lambda: not failures(host))
        assert refusal(host.start("Good"))[0] == "NOT_FOUND"
