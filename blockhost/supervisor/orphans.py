"""Ends the processes that blocks leave behind when the zygote is killed."""

import contextlib
import os

from blockhost.process import forking, table


class Orphans:
    """Makes the front inherit the zygote's descendants, even those in sessions of their own."""

    def __init__(self, zygote: int) -> None:
        forking.adopt_orphans()
        # A script may have started other programs before it became the front. No descendant of
        # the zygote can be in their sessions, or in ours.
        others = {child.session for child in _children() if child.pid != zygote}
        self._spared_sessions = {os.getsid(0), *others}

    def sweep(self, zygote: int | None) -> bool:
        """Kills and collects the orphans. Returns whether there were any, and so may be more."""
        orphans = [
            child.pid
            for child in _children()
            if child.pid != zygote and child.session not in self._spared_sessions
        ]
        table.kill_trees(orphans)
        for pid in orphans:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        return bool(orphans)


def _children() -> list[table.ProcessState]:
    me = os.getpid()
    return [process for process in table.processes() if process.parent == me]
