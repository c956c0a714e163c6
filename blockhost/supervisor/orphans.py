"""Ends the processes that blocks leave behind when a zygote is killed."""

import contextlib
import os

from blockhost.process import forking, table
from blockhost.supervisor.zygote_link import open_zygotes


class Orphans:
    """Makes the front inherit the zygotes' descendants, even those in sessions of their own."""

    def __init__(self) -> None:
        forking.adopt_orphans()
        # A script may have started other programs before it became the front. No descendant of
        # a zygote can be in their sessions, or in ours.
        others = {child.session for child in _children()}
        self._spared_sessions = {os.getsid(0), *others}

    def sweep(self) -> bool:
        """Kills and collects the orphans. Returns whether there were any, and so may be more."""
        orphans = [child.pid for child in _children() if child.session not in self._spared_sessions]
        table.kill_trees(orphans)
        for pid in orphans:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        return bool(orphans)


def _children() -> list[table.ProcessState]:
    """Returns the front's children that are not zygotes."""
    me = os.getpid()
    with open_zygotes() as zygotes:
        return [each for each in table.processes() if each.parent == me and each.pid not in zygotes]
