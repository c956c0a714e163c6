"""The CPU time and memory of a process with all its descendants, from Linux's /proc."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

_PARENT, _CHILDREN_USER, _CHILDREN_SYSTEM = 1, 13, 14


def tree(root: int) -> list[int]:
    children = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            children[int(_stat(int(name))[_PARENT])].append(int(name))
    found = [root]
    for pid in found:
        found += children[pid]
    return found


def cpu_seconds(root: int) -> float:
    """Returns the user and system time that the process tree has used so far.

    A process's CPU clock counts nanoseconds, and includes its threads that have ended. A child
    that was waited for has moved to its parent's account, which is kept in clock ticks.
    """
    while True:
        pids = tree(root)
        try:
            total = sum(map(_own_and_reaped, pids))
        except OSError:
            os.kill(root, 0)  # This raises if the root itself has exited.
            continue
        if tree(root) == pids:  # A process that ended meanwhile may be counted twice.
            return total


def pss_bytes(root: int) -> int:
    """Returns resident memory, with each shared page divided among the processes that share it."""
    total = 0
    for pid in tree(root):
        with suppress(FileNotFoundError, ProcessLookupError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
    return total


def _own_and_reaped(pid: int) -> float:
    stat = _stat(pid)
    ticks = int(stat[_CHILDREN_USER]) + int(stat[_CHILDREN_SYSTEM])
    clock = (~pid << 3) | 2  # What clock_getcpuclockid(3) gives; Python does not wrap it.
    return time.clock_gettime(clock) + ticks / os.sysconf("SC_CLK_TCK")


def _stat(pid: int) -> list[bytes]:
    """Returns the fields of /proc/PID/stat after the name, which may hold spaces and brackets."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
