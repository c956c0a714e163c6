"""Runs `blockhost vault ARGS` again and again, killed one line further into disk.py each time.

Usage: kill_everywhere.py START OUT ARGS... Each try runs in OUT/N, a copy of the folder START.
"""

import itertools
import os
import shutil
import signal
import sys

from blockhost.cli.vault.commands import vault
from blockhost.secrets.vault import (
    disk,
    file,  # noqa: F401 (imported once, not by every child)
)


def die_at_line(number):
    lines = itertools.count()

    def trace(frame, event, _):
        if frame.f_code.co_filename != disk.__file__ or frame.f_code.co_name == "read":
            return None
        if event == "line" and next(lines) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)


start, out, *args = sys.argv[1:]
for number in itertools.count():
    folder = shutil.copytree(start, f"{out}/{number}")
    if (child := os.fork()) == 0:
        os.chdir(folder)
        die_at_line(number)
        vault(args, standalone_mode=False)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        sys.exit(status)
