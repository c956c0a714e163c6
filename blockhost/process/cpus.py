"""Counts the CPUs and the memory that this process may use."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable_cpus(root: Path = Path("/")) -> int:
    """Returns the number of CPUs that this process may use, within a container's quota."""
    count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return max(1, min([count, *(math.ceil(quota) for quota in _cpu_quotas(root))]))


def usable_memory(root: Path = Path("/")) -> int:
    """Returns the bytes of memory that the machine has, or a container's limit if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder, is_unified in _control_groups(root, "memory"):
        with contextlib.suppress(OSError, ValueError):
            file = folder / ("memory.max" if is_unified else "memory.limit_in_bytes")
            limits.append(int(file.read_text()))
    return min(limits)


def _cpu_quotas(root: Path) -> Iterator[float]:
    for folder, is_unified in _control_groups(root, "cpu"):
        files = ["cpu.max"] if is_unified else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with contextlib.suppress(OSError, ValueError):
            quota, period = " ".join((folder / f).read_text() for f in files).split()
            if int(quota) > 0:
                yield int(quota) / int(period)


def _control_groups(root: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """Yields the folder of each cgroup that may limit this process, and whether it is version 2."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount = root / "sys/fs/cgroup" / (controller if controllers else "")
        # Any ancestor may hold the limit, and a container may see its own group as the root.
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            yield mount / level, not controllers
