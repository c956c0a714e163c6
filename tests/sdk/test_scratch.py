import asyncio
import os
import stat
import subprocess
import sys
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blockhost.process.scratch import ScratchUnavailable, exec_folder, scratch_root, sweep

HOUR = 3600


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOCKHOST_SCRATCH_DIR", str(tmp_path / "scratch"))
    return tmp_path.resolve() / "scratch"


def age(*paths):
    for path in paths:
        os.utime(path, (0, time.time() - 2 * HOUR), follow_symlinks=False)


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.sampled_from(["..", "../x", "/", "a\0b", "\ud800", "x" * 5000]) | st.text(min_size=1))
def test_any_id_gets_a_private_folder_of_its_own(root, graph_exec_id):
    folder = exec_folder(graph_exec_id)
    assert folder.parent == root
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert folder == exec_folder(graph_exec_id) != exec_folder(graph_exec_id + "/")


def test_only_idle_folders_of_ours_are_swept(root, tmp_path):
    idle, reused, written, replaced = map(exec_folder, ["idle", "reused", "written", "replaced"])
    theirs, outside = root / "photos", tmp_path / "outside"
    for folder in (theirs, outside):
        folder.mkdir()
        (folder / "keep").touch()
    (idle / "link").symlink_to(outside)
    (written / "growing.log").touch()
    replaced.rmdir()
    replaced.symlink_to(outside)
    age(idle / "link", idle, reused, written, replaced, theirs / "keep", theirs)
    age(outside / "keep", outside)
    exec_folder("reused")

    assert sweep(root, HOUR) == 1
    assert set(root.iterdir()) == {reused, written, replaced, theirs}
    assert (outside / "keep").exists()


async def test_a_folder_is_kept_until_the_task_that_uses_it_ends(root):
    async def long_run():
        folder = exec_folder("long")
        assert exec_folder("long") == folder
        age(folder)
        return sweep(root, HOUR)

    assert await asyncio.create_task(long_run()) == 0
    await asyncio.sleep(0)  # The task's own callbacks run after this one is woken.
    assert sweep(root, HOUR) == 0  # The time counts from the end of the run.
    assert sweep(root, -1) == 1


def test_a_killed_worker_no_longer_holds_its_folder(root):
    program = """
import asyncio, sys
from blockhost.process.scratch import exec_folder
async def main():
    exec_folder("held")
    print("pydantic" in sys.modules, flush=True)
    sys.stdin.read()
asyncio.run(main())
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", program], stdin=pipe, stdout=pipe) as worker:
        assert worker.stdout.readline() == b"False\n"
        assert sweep(root, -1) == 0
        worker.kill()
    assert sweep(root, -1) == 1


def test_with_no_temp_folder_only_using_a_file_fails(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delenv("BLOCKHOST_SCRATCH_DIR", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "file" / "tmp"))
    assert sweep(scratch_root(), 0) == 0
    with pytest.raises(ScratchUnavailable, match="--scratch-dir"):
        exec_folder("id")


def test_a_link_in_place_of_a_folder_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.delenv("BLOCKHOST_SCRATCH_DIR", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    folder = exec_folder("id")
    for path in (folder, folder.parent):
        path.rename(tmp_path / f"moved-{path.name}")
        path.symlink_to(tmp_path / f"moved-{path.name}")
        with pytest.raises(ScratchUnavailable):
            exec_folder("id")
