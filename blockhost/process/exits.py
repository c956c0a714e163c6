"""Tells how a process ended: its exit status in words, and its stack if it crashed."""

import faulthandler
import signal
from functools import partial
from typing import Any


def describe_exit(status: int) -> str:
    """Returns words that can follow "the process". A negative status is minus a signal."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name} (signal {-status})"
    except ValueError:
        return f"was killed by signal {-status}"


def dump_stack_on_crash(fd: int, *, all_threads: bool) -> None:
    """Makes a fatal signal write the Python stack to this descriptor.

    Python 3.14 would add the C stack. A report keeps only the last lines of a dead process, and
    that stack is long enough to push out what the block printed and why an allocation failed.
    """
    enable: Any = partial(faulthandler.enable, fd, all_threads=all_threads)
    try:
        enable(c_stack=False)
    except TypeError:  # This Python has no such option, and prints no C stack.
        enable()
