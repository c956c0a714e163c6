"""A 1 GB file goes in through the Go client, through a block and out again, in little memory."""

import hashlib
import json
import random
import re
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.clients.drivers import BUILT
from tests.clients.stage import BLOCKS
from tests.support.host import Host

pytestmark = BUILT

MIB = 2**20


@pytest.fixture
def folder():
    # pytest would keep its own folder, and with it the gigabytes of a failed run.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def memory(pid, measure):
    """The kernel's own figure. VmHWM is the peak of VmRSS, so no short peak can be missed."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"^{measure}:\s*(\d+) kB", status, re.MULTILINE)[1]) * 1024


def hash_of(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def round_trip(driver, host, folder, mebibytes):
    """Returns the hashes of what was sent and of what came back."""

    def ask(op, **keys):
        [end] = driver.ask({"op": op, "connect": {"address": host.address}, **keys})
        assert "error" not in end
        return end

    path, noise = folder / "file", random.Random(0).randbytes(MIB - 4)
    with path.open("wb") as file:
        file.writelines(number.to_bytes(4) + noise for number in range(mebibytes))
    sent = hash_of(path)
    ref = ask("put_file", path=str(path))["ref"]
    path.unlink()
    [copy] = ask("run", block="CopyBlock", input_json=json.dumps({"file": ref}))["pins"]["file"]
    ask("delete_file", ref=ref)
    ask("get_file", ref=json.loads(copy), path=str(path))
    return sent, hash_of(path)


@pytest.mark.parametrize("driver", ["go"], indirect=True)
def test_a_gigabyte_comes_back_whole_and_no_process_grows_by_100_mib(driver, folder):
    with Host(BLOCKS, "--workers=1", "--scratch-dir", folder / "scratch") as host:
        round_trip(driver, host, folder, 0)  # Starts the worker and the Go client.
        children = psutil.Process(host.pid).children(recursive=True)
        assert len(children) >= 2, "a zygote and a worker"
        pids = {"Go client": driver.process.pid, "front": host.pid}
        pids |= {f"child {number}": child.pid for number, child in enumerate(children)}
        before = {name: memory(pid, "VmRSS") for name, pid in pids.items()}

        sent, received = round_trip(driver, host, folder, 1024)

        assert psutil.Process(host.pid).children(recursive=True) == children
        growth = {name: (memory(pid, "VmHWM") - before[name]) // MIB for name, pid in pids.items()}
    print("growth in MiB:", growth)
    assert received == sent
    assert max(growth.values()) < 100, growth
