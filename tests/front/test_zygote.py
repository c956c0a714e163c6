"""The host outlives a zygote that is stopped, silent or killed."""

import shutil
import signal

import psutil
import pytest

from tests.support.host import Host, after, wait_for
from tests.support.probes import Running, is_dead, zygote


def test_timeouts_new_workers_and_reloads_outlast_a_stopped_zygote(noisy, tmp_path):
    folder = shutil.copytree(noisy, tmp_path / "blocks")
    with Host(folder, "--workers", 1, "--max-workers", 1, "--kill-grace", 0.1, "--reload") as host:
        zygote(host).suspend()
        assert host.run("Spin", timeout=0.3).code == "TIMEOUT"
        assert host.run("Chatty").code == "DONE"
        zygote(host).suspend()
        with open(folder / "noisy.py", "a") as file:
            file.write("\n\nclass Later(Chatty):\n    pass\n")
        wait_for(lambda: "reloaded" in host.log())
        assert host.run("Later").code == "DONE"


def test_a_killed_zygote_leaves_nothing_and_other_children_are_spared(noisy):
    start = "import subprocess; subprocess.Popen(['sleep', '60'], start_new_session=True)"
    with Host(noisy, "--workers", 1, command=after(start)) as host:
        children = {child.name() == "sleep": child for child in psutil.Process(host.pid).children()}
        try:
            left = host.run("Daemon").values
            assert len(left) == 2
            children[False].kill()
            wait_for(lambda: not any(map(psutil.pid_exists, left)))
            assert host.run("Chatty").code == "DONE"
            assert not is_dead(children[True].pid)
        finally:
            children[True].kill()


def test_a_stopped_zygote_does_not_outlive_a_killed_front(noisy):
    with Host(noisy, "--workers", 1) as host:
        left = [zygote(host).pid, *host.run("Daemon").values]
        host.process.send_signal(signal.SIGSTOP)
        zygote(host).suspend()
        host.process.kill()
        wait_for(lambda: all(map(is_dead, left)))


@pytest.mark.slow
def test_a_zygote_that_hangs_is_replaced(noisy, tmp_path, gate):
    (tmp_path / "hangs.py").write_text(
        "import os, time\n"
        f"os.register_at_fork(before=lambda: os.path.exists({str(gate)!r}) "
        f"and (os.unlink({str(gate)!r}), time.sleep(600)))\n"
    )
    flags = ["--workers", 1, "--max-workers", 1, "--preload", "hangs"]
    with Host(noisy, *flags, env={"PYTHONPATH": tmp_path}) as host:
        running = Running(host, "Spin")
        gate.touch()
        psutil.Process(running.pid).kill()
        assert running.finish().code == "WORKER_LOST"
        assert host.run("Chatty").code == "DONE"
        assert "does not answer" in host.log()
