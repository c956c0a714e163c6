"""Reads what an idle host holds, and checks that it does not grow from round to round."""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from blockhost.process.allocator import TRIM_SECONDS
from tests.support.host import wait_for
from tests.support.probes import metric, workers, zygote

WORKERS = 2
# The host replaces a worker in which ended runs have left more than this.
_MAX_LEAKED = 4096


class Level(NamedTuple):
    front_mib: float
    zygote_mib: float
    worker_mib: float
    descriptors: int
    """Those of all the host's processes, without the ones that a block leaked on purpose."""
    tasks: int
    worker_tasks: int
    children: int


_SLACK = Level(
    front_mib=30, zygote_mib=5, worker_mib=30, descriptors=2, tasks=2, worker_tasks=0, children=0
)


def read_level(host):
    """Waits until the host has no runs and no extra workers, and measures it."""
    wait_for(lambda: metric(host, "blockhost_runs_in_flight") == 0, what="all runs to end")
    (worker_tasks,) = host.run("CountTasks", {"number": 0}).values
    wait_for(
        lambda: metric(host, "blockhost_workers") == WORKERS == len(workers(host)),
        what="the pool to shrink",
    )
    time.sleep(TRIM_SECONDS + 0.5)  # Until then, freed buffers are kept for reuse.
    return wait_for(lambda: _measure(host, worker_tasks))


def _measure(host, worker_tasks):
    """Returns None if a process ended or closed a descriptor while it was being measured."""
    with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
        front = psutil.Process(host.pid)
        children = front.children(recursive=True)
        assert {child.cwd() for child in children} == {front.cwd()}, "a worker changed its folder"
        return Level(
            _mib(front),
            _mib(zygote(host)),
            max(map(_mib, workers(host))),
            sum(map(_own_descriptors, [front, *children])),
            int(metric(host, "blockhost_tasks")),
            worker_tasks,
            len(children),
        )
    return None


def _mib(process):
    return round(process.memory_info().rss / 2**20, 1)


def _own_descriptors(process):
    targets = [os.readlink(path) for path in Path(f"/proc/{process.pid}/fd").iterdir()]
    leaked = sum(target.endswith("/leaked") for target in targets)
    assert leaked <= _MAX_LEAKED, f"a worker that holds {leaked} leaked descriptors was kept"
    return len(targets) - leaked


def growth(levels):
    """Returns what has grown. It compares the least of the last rounds with the most of the early
    ones, so that one high reading is forgiven and a steady leak is not."""
    third, problems = max(1, len(levels) // 3), []
    for index, name in enumerate(Level._fields):
        early = max(level[index] for level in levels[:third])
        late = min(level[index] for level in levels[-third:])
        if late > early + _SLACK[index]:
            problems.append(f"{name} grew from {early} to {late}")
    return problems
