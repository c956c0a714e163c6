"""Follows the zygote's children on the event loop, and replaces the zygote if it dies."""

import asyncio
import logging
import signal
from collections.abc import Callable
from typing import NamedTuple

from blockhost.ipc.control import Action, WorkerFds
from blockhost.process.table import kill_group
from blockhost.supervisor.zygote_link import ZygoteLink

log = logging.getLogger("blockhost.worker")


class Follower(NamedTuple):
    """What is called as a child's life goes on. The last two are each called exactly once."""

    on_forked: Callable[[int], None]
    """Gets its process id."""
    on_death: Callable[[], None]
    """When several children die together, each gets this before any gets `on_exited`."""
    on_exited: Callable[[int], None]
    """Gets its exit status."""


class Children:
    def __init__(self, zygote: ZygoteLink) -> None:
        self._zygote = zygote
        self._children: dict[int, Follower] = {}
        self._pids: dict[int, int] = {}
        self._has_zygote = False
        self._loop = asyncio.get_running_loop()
        self._listen()

    def fork(self, follower: Follower, fds: WorkerFds) -> int:
        """Asks for a worker, and returns its number. Raises OSError if there can be no zygote."""
        if not self._has_zygote:
            # A zygote that dies at every start takes its new workers along. The pool then asks
            # less and less often, so this needs no pause of its own.
            self._zygote.launch()
            self._listen()
        number = self._zygote.fork(Action.FORK_WORKER, fds)
        self._children[number] = follower
        return number

    def kill(self, number: int) -> None:
        if number in self._children:
            self._zygote.kill(number)

    def close(self) -> None:
        if self._has_zygote:
            self._has_zygote = False
            self._loop.remove_reader(self._zygote.control.fileno())

    def _listen(self) -> None:
        self._has_zygote = True
        self._loop.add_reader(self._zygote.control.fileno(), self._read_reports)

    def _read_reports(self) -> None:
        try:
            reports = self._zygote.reports()
        except EOFError:
            log.error("the process that forks workers died; starting another")
            self._lose_zygote()
            return
        for action, number, value in reports:
            if number not in self._children:  # A child that discovers blocks has no entry.
                continue
            if action == Action.FORKED:
                self._pids[number] = value
                self._children[number].on_forked(value)
            else:
                self._pids.pop(number, None)
                _report_deaths([self._children.pop(number)], value)

    def _lose_zygote(self) -> None:
        self.close()
        for pid in self._pids.values():
            kill_group(pid)
        self._zygote.close()
        orphans, self._children, self._pids = list(self._children.values()), {}, {}
        _report_deaths(orphans, -signal.SIGKILL)


def _report_deaths(followers: list[Follower], status: int) -> None:
    for follower in followers:
        follower.on_death()
    for follower in followers:
        follower.on_exited(status)
