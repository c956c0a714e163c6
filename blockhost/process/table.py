"""Reads the table of processes in /proc, and kills families of them.

Where there is no /proc, the table is empty.
"""

import contextlib
import os
import signal
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class ProcessState(NamedTuple):
    pid: int
    parent: int
    session: int
    runnable: bool
    stopped: bool
    cpu_seconds: float
    resident_bytes: int
    zombie: bool = False


def count_memory_kills() -> int | None:
    """Returns how many processes the kernel has killed for want of memory, or None if unknown.

    The count is for the whole machine, and includes kills at a container's limit.
    """
    with contextlib.suppress(OSError), open("/proc/vmstat", "rb") as file:
        for line in file:
            if line.startswith(b"oom_kill "):
                return int(line.split()[1])
    return None


def process_state(pid: int) -> ProcessState | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            # The name before these fields may itself hold spaces and brackets.
            fields = file.read().rpartition(b")")[2].split()
        return ProcessState(
            pid,
            parent=int(fields[1]),
            session=int(fields[3]),
            runnable=fields[0] == b"R",
            stopped=fields[0] in (b"T", b"t"),
            cpu_seconds=(int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"),
            resident_bytes=int(fields[21]) * os.sysconf("SC_PAGE_SIZE"),
            zombie=fields[0] == b"Z",
        )
    except (OSError, IndexError):
        return None


def is_dead(pid: int) -> bool:
    """Returns whether the process has ended, even if its parent has not collected it yet."""
    state = process_state(pid)
    return state is None or state.zombie


def processes() -> Iterator[ProcessState]:
    with contextlib.suppress(OSError):
        for name in os.listdir("/proc"):
            if name.isdigit() and (state := process_state(int(name))):
                yield state


def kill_trees(roots: Iterable[int]) -> None:
    """Kills these processes and their descendants."""
    doomed = list(roots)
    if not doomed:
        return
    children: dict[int, list[int]] = {}
    for process in processes():
        children.setdefault(process.parent, []).append(process.pid)
    for pid in doomed:
        doomed += children.pop(pid, [])
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def kill_group(pid: int) -> None:
    """Kills a child from `fork_detached` and its process group. It must not have been reaped."""
    # A child that was only just forked has no group of its own yet, so its pid is signalled too.
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)
