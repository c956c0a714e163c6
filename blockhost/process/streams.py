"""Repairs the standard streams of a process that was started with some of them closed."""

import os
import sys


def fill_closed_streams() -> None:
    """Opens /dev/null in place of each of descriptors 0, 1 and 2 that is closed.

    Call it before anything else is opened. A socket or a file would otherwise get one of those
    numbers, and receive whatever this process and its children print. `sys.stdin` stays None, so
    that a command that needs input can say that it is closed.
    """
    # A new descriptor gets the lowest free number.
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)
    for fd, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:
            stream = open(fd, "w", encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
            setattr(sys, name, stream)
