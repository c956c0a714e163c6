import os

import pytest

from blockhost.process.cpus import usable_cpus


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "400000\n"}, 4),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1\n"}, 64),
        ("4:memory:/", {}, 64),
    ],
)
def test_a_containers_quota_limits_the_cpus(tmp_path, monkeypatch, membership, files, cpus):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    groups = {"cpu/cpu.cfs_period_us": "100000\n", **files}
    tree = {f"sys/fs/cgroup/{name}": text for name, text in groups.items()}
    for name, text in {"proc/self/cgroup": membership + "\n", **tree}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cpus(tmp_path) == cpus
