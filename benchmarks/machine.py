"""The hardware and the versions, which are saved beside the figures."""

import os
import platform
import re
import subprocess
import time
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
        "busy_cores_before": round(_busy_cores(), 2),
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


def _busy_cores(seconds: float = 0.5) -> float:
    def busy_ticks() -> int:
        user, nice, system = Path("/proc/stat").read_text().split()[1:4]
        return int(user) + int(nice) + int(system)

    before = busy_ticks()
    time.sleep(seconds)
    return (busy_ticks() - before) / os.sysconf("SC_CLK_TCK") / seconds
