"""The limit cannot be undone, so each test applies it in a process of its own."""

import subprocess
import sys

import pytest

PRELUDE = """
import json, threading
from blockhost.process.memory import limit_memory
assert limit_memory(150 * 2**20) == ""
"""


def printed(code):
    result = subprocess.run([sys.executable, "-c", PRELUDE + code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


@pytest.mark.parametrize("runaway", ["json.loads('[' * 20000)", "sorted([1], key=recurse)"])
def test_runaway_recursion_in_a_thread_is_an_exception(runaway):
    code = f"""
def recurse(_):
    {runaway}
def attempt():
    try:
        recurse(0)
    except RecursionError:
        print("caught")
threading.Thread(target=attempt).start()
"""
    assert printed(code) == "caught"


def test_a_thread_costs_one_mebibyte_of_the_limit():
    code = """
for _ in range(64):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
for mebibytes in (40, 90):
    try:
        print(len(bytes(mebibytes * 2**20)) // 2**20)
    except MemoryError:
        print("refused")
"""
    assert printed(code).split() == ["40", "refused"]
