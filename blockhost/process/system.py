"""What the operating system can tell or do for supervision. Linux-only parts do nothing
elsewhere."""

import contextlib
import ctypes
import fcntl
import math
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_libc = ctypes.CDLL(None)
_is_glibc = hasattr(_libc, "malloc_trim")

TRIM_SECONDS = 3.0


class ProcessState(NamedTuple):
    pid: int
    parent: int
    session: int
    runnable: bool
    stopped: bool
    cpu_seconds: float
    resident_bytes: int


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        _libc.prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def die_with_parent(enabled: bool = True) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL if enabled else 0)


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def volunteer_for_oom_kill() -> None:
    """Makes the kernel kill this process rather than the front when memory runs out."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def keep_freed_memory(*, one_arena: bool = False) -> None:
    """Makes glibc reuse large buffers instead of unmapping each.

    Page faults are otherwise over half the cost of a large value. Call `return_freed_memory`
    every TRIM_SECONDS or so. That cannot shrink the arenas of other threads, so a process whose
    threads hold large buffers asks for one arena, before it starts any.
    """
    if _is_glibc:
        _libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        _libc.mallopt(_M_TRIM_THRESHOLD, 192 * 2**20)
        if one_arena:
            _libc.mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if _is_glibc:
        _libc.malloc_trim(0)


def widen_pipe(fd: int) -> None:
    """Large values cross a 1 MiB pipe with a sixteenth of the context switches."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, 1024 * 1024)


def shared_file(size: int) -> int:
    """A descriptor of anonymous memory. On Linux it needs no writable folder."""
    if sys.platform == "linux":
        fd = os.memfd_create("blockhost")
    else:
        import tempfile

        with tempfile.TemporaryFile() as file:
            fd = os.dup(file.fileno())
    os.ftruncate(fd, size)
    return fd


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
        )
    except (OSError, IndexError):
        return None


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


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name} (signal {-status})"
    except ValueError:
        return f"was killed by signal {-status}"


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs that this process may use, within a container's quota."""
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min([count, *(math.ceil(quota) for quota in _cpu_quotas(root))]))


def _cpu_quotas(root: Path) -> Iterator[float]:
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, files = "", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # Any ancestor may hold the limit, and a container may see its own group as the root.
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / mount / level
            with contextlib.suppress(OSError, ValueError):
                quota, period = " ".join((folder / f).read_text() for f in files).split()
                if int(quota) > 0:
                    yield int(quota) / int(period)
