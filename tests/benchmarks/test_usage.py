"""The processes here spend known amounts of CPU time, so a loaded machine changes nothing."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from benchmarks import usage

PRELUDE = """
import os, sys, threading, time

def burn():
    until = time.thread_time() + 0.15
    while time.thread_time() < until:
        pass

def rest():
    print(flush=True)
    sys.stdin.readline()

with open("/proc/self/comm", "w") as name:
    name.write("a) 1 (b")
rest()
"""
WAYS = {
    "itself": "burn()",
    "a thread that has ended": "t = threading.Thread(target=burn); t.start(); t.join()",
    "a child that has ended": "if not os.fork(): burn(); os._exit(0)\nos.wait()",
    "a living grandchild": "for _ in 1, 2:\n  if os.fork(): os.wait(); os._exit(0)\nburn()",
}


@contextmanager
def program(code):
    """Gives the pid, and a function that runs `code` and waits for it."""
    command = [sys.executable, "-S", "-c", f"{PRELUDE}{code}\nrest()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def proceed():
            process.stdin.write(b"\n")
            process.stdin.flush()
            assert process.stdout.readline()

        assert process.stdout.readline()
        yield process.pid, proceed


@pytest.mark.parametrize("way", WAYS)
def test_cpu_is_counted_once_wherever_it_was_spent(way):
    with program(WAYS[way]) as (pid, proceed):
        before = usage.cpu_seconds(pid)
        proceed()
        assert 0.12 < usage.cpu_seconds(pid) - before < 0.27


def test_cpu_outside_the_tree_is_not_counted():
    with program("") as (idle, _), program("burn()") as (_, proceed):
        before = usage.cpu_seconds(idle)
        proceed()
        assert usage.cpu_seconds(idle) - before < 0.05


def test_a_server_that_has_gone_is_an_error():
    with program("") as (pid, proceed):
        proceed()
    with pytest.raises(ProcessLookupError):
        usage.cpu_seconds(pid)


def test_memory_counts_shared_pages_once_and_a_childs_own_in_full():
    code = "both = b'x' * 30_000_000\nif os.fork(): os.wait(); os._exit(0)\nown = b'y' * 20_000_000"
    with program(code) as (pid, proceed):
        before = usage.pss_bytes(pid)
        proceed()
        assert 45e6 < usage.pss_bytes(pid) - before < 60e6
