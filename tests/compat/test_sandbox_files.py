"""Collects files from a stand-in for an E2B sandbox, which has a real shell and real files."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from blockhost.compat.sandbox_files import extract_and_store_sandbox_files
from tests.discovery.harness import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a sandbox has GNU find")


async def run(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=True)


async def read(path, format):
    if path.endswith("locked.txt"):
        raise PermissionError(path)
    return bytearray(Path(path).read_bytes())


async def collect(folder, run=run, **options):
    sandbox = SimpleNamespace(commands=SimpleNamespace(run=run), files=SimpleNamespace(read=read))
    files = await extract_and_store_sandbox_files(
        sandbox=sandbox, working_directory=str(folder), execution_context=None, **options
    )
    assert all(Path(file.path) == Path(folder, file.relative_path) for file in files)
    return {file.relative_path: file.content for file in files}


async def test_which_files_are_collected(tmp_path):
    wanted = {"Dockerfile": "FROM x", "src/two\nlines.py": "é", "old.log": "old"}
    others = {"a/node_modules/x.js": "", ".git/x.txt": "", "locked.txt": "", "dot.png": b"\x89"}
    folder = write(tmp_path / "it's $HOME", wanted | others | {"bad.CSV": b"\xff"})
    os.utime(folder / "old.log", (0, 0))
    wanted["bad.CSV"] = "\ufffd"
    assert await collect(folder) == wanted
    del wanted["old.log"]
    recent = await collect(f"{folder}/", since_timestamp="2001-01-01T00:00:00", text_only=False)
    assert recent == wanted | {"dot.png": "data:image/png;base64,iQ=="}


async def test_a_failed_listing_gives_no_files(tmp_path):
    async def unreachable(command):
        raise ConnectionError

    assert await collect(tmp_path / "absent") == await collect(tmp_path, unreachable) == {}
