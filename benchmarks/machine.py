"""The hardware and the versions, which are saved beside the figures."""

import os
import platform
import re
import subprocess
from importlib.metadata import distributions, version
from pathlib import Path

from benchmarks.servers import PEER_PYTHON


def describe() -> dict:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9, 1),
        "system": f"{platform.system()} {platform.release().partition('-')[0]}",
    }


def versions() -> dict[str, str]:
    folders = [str(path) for path in PEER_PYTHON.parent.parent.glob("lib/*/site-packages")]
    peers = {found.name.lower(): found.version for found in distributions(path=folders)}
    go = subprocess.run(["go", "env", "GOVERSION"], capture_output=True, text=True, check=True)
    return {
        "Python": platform.python_version(),
        "Go": go.stdout.strip().removeprefix("go"),
        **{name: version(name) for name in ("blockhost", "grpcio", "pydantic", "uvloop")},
        **{name: peers[name] for name in ("fastapi", "uvicorn", "httptools", "mcp")},
    }


def others_cpu_seconds() -> float:
    """Returns the machine's CPU time so far, less that of this process and its reaped children."""
    user, nice, system, *_, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])
