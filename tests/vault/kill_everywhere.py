"""Runs `blockhost vault ARGS` again and again, killed one write further into disk.py each time.

Usage: kill_everywhere.py START OUT ARGS... Each try runs in OUT/N, a copy of the folder START.
If ARGS is "host", it refreshes the credential "c" and stores another, as a host would.
"""

import asyncio
import itertools
import linecache
import os
import re
import shutil
import signal
import sys
import threading

from blockhost.cli.vault.commands import vault
from blockhost.cli.vault.options import open_vault_file
from blockhost.model.credentials import Entry
from blockhost.secrets import oauth  # noqa: F401 (imported once, not by every child)
from blockhost.secrets.vault import (
    disk,
    file,  # noqa: F401 (imported once, not by every child)
)
from blockhost.secrets.vault.live import LiveVault


def may_write(frame):
    """Returns whether the line may change the disk. A kill at another is like one at the next."""
    line = linecache.getline(disk.__file__, frame.f_lineno)
    return re.search(r"os\.(?!path|fstat|close)|link|mkdir|write\(", line)


def die_at_line(number):
    lines = itertools.count()

    def trace(frame, event, _):
        if frame.f_code.co_filename != disk.__file__ or frame.f_code.co_name == "read":
            return None
        if event == "line" and may_write(frame) and next(lines) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)
    threading.settrace(trace)


async def act_as_a_host():
    live = LiveVault(open_vault_file("secrets.vault", "vault.key", None))
    await live.refresh("c")
    await live.put(Entry("put", "acme", "api_key", {"api_key": "secret"}))


start, out, *args = sys.argv[1:]
for number in itertools.count():
    folder = shutil.copytree(start, f"{out}/{number}")
    if (child := os.fork()) == 0:
        os.chdir(folder)
        die_at_line(number)
        if args == ["host"]:
            asyncio.run(act_as_a_host())
        else:
            vault(args, standalone_mode=False)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        sys.exit(status)
