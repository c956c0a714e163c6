"""Follows the zygote's children on the event loop, and keeps the zygote itself working."""

import asyncio
import logging
import math
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from blockhost.ipc.control import Action, WorkerFds
from blockhost.process.table import is_dead, kill_group
from blockhost.supervisor.orphans import Orphans
from blockhost.supervisor.zygote_link import ZygoteLink

log = logging.getLogger("blockhost.worker")

_CHECK_SECONDS = 0.25
# A zygote that has answered before is replaced once it has owed an answer for this many checks.
_SILENT_CHECKS = 20
_LAST_SWEEPS, _SWEEP_SECONDS = 20, 0.01


class Follower(NamedTuple):
    """What is called as a child's life goes on. The last two are each called exactly once."""

    on_forked: Callable[[int], None]
    """Gets its process id."""
    on_death: Callable[[], None]
    """When several children die together, each gets this before any gets `on_exited`."""
    on_exited: Callable[[int], None]
    """Gets its exit status."""


class Children:
    def __init__(self, zygote: ZygoteLink, orphans: Orphans) -> None:
        self.problem = ""
        """What became of the last zygote, until a new one has answered."""
        self._zygote = zygote
        self._children: dict[int, Follower] = {}
        self._pids: dict[int, int] = {}
        self._has_zygote = self._has_answered = False
        self._silent_checks = 0
        self._loop = asyncio.get_running_loop()
        self._awaited: set[int] = set()
        """The children whose fork or death the zygote has yet to report."""
        self._orphans = orphans
        self._may_have_orphans = False
        self._listen()
        self._timer = self._loop.call_later(_CHECK_SECONDS, self._check)

    @property
    def are_left(self) -> bool:
        return bool(self._children)

    def fork(self, follower: Follower, fds: WorkerFds) -> int:
        """Asks for a worker, and returns its number. Raises OSError if there can be no zygote."""
        if not self._has_zygote:
            # A zygote that dies at every start takes its new workers along. The pool then asks
            # less and less often, so this needs no pause of its own.
            self._zygote.launch()
            self._listen()
            if self._timer.cancelled():
                self._check()
        number = self._zygote.fork(Action.FORK_WORKER, fds)
        self._children[number] = follower
        self._awaited.add(number)
        return number

    def kill(self, number: int) -> None:
        if number in self._children:
            self._zygote.kill(number)
            self._awaited.add(number)

    def close(self) -> None:
        """Stops following. Call `end_all` once the workers' last output has been read."""
        self._timer.cancel()
        self._stop_listening()

    def rest(self) -> None:
        """Ends a zygote that has no children. A later `fork` starts another."""
        self.close()
        self._zygote.close()

    def end_all(self) -> None:
        """Ends the zygote, and all that it or an earlier one has left. Blocks briefly."""
        self._zygote.close()
        for _ in range(_LAST_SWEEPS):
            if not self._orphans.sweep():
                return
            time.sleep(_SWEEP_SECONDS)

    def _check(self) -> None:
        self._timer = self._loop.call_later(_CHECK_SECONDS, self._check)
        if self._may_have_orphans:
            self._may_have_orphans = self._orphans.sweep()
        if not self._has_zygote:
            return
        if self._zygote.resume():
            log.warning("the process that forks workers was stopped by a signal; resuming it")
        # A child that is slow to die, as on a hung disk, is no fault of the zygote.
        is_owing = any(n not in self._pids or is_dead(self._pids[n]) for n in self._awaited)
        self._silent_checks = self._silent_checks + 1 if is_owing else 0
        for number in self._awaited & self._pids.keys():  # The order to kill may be unread.
            kill_group(self._pids[number])
        patience = (self._zygote.patience or math.inf) / _CHECK_SECONDS
        if self._silent_checks >= (_SILENT_CHECKS if self._has_answered else patience):
            log.error("the process that forks workers does not answer; starting another")
            self._lose_zygote("did not answer")

    def _stop_listening(self) -> None:
        if self._has_zygote:
            self._has_zygote = False
            self._loop.remove_reader(self._zygote.control.fileno())

    def _listen(self) -> None:
        self._has_zygote = True
        self._has_answered, self._silent_checks = False, 0
        self._loop.add_reader(self._zygote.control.fileno(), self._read_reports)

    def _read_reports(self) -> None:
        try:
            reports = self._zygote.reports()
        except EOFError:
            log.error("the process that forks workers died; starting another")
            self._lose_zygote()
            return
        self._has_answered, self._silent_checks, self.problem = True, 0, ""
        for action, number, value in reports:
            if number not in self._children:  # A child that discovers blocks has no entry.
                continue
            self._awaited.discard(number)
            if action == Action.FORKED:
                self._pids[number] = value
                self._children[number].on_forked(value)
            else:
                self._pids.pop(number, None)
                _report_deaths([self._children.pop(number)], value)

    def _lose_zygote(self, problem: str = "") -> None:
        self._stop_listening()
        for pid in self._pids.values():
            kill_group(pid)
        self._zygote.abort()
        self.problem = problem or self._zygote.ending()
        self._may_have_orphans = self._orphans.sweep()
        self._awaited.clear()
        orphans, self._children, self._pids = list(self._children.values()), {}, {}
        _report_deaths(orphans, -signal.SIGKILL)


def _report_deaths(followers: list[Follower], status: int) -> None:
    for follower in followers:
        _guarded(follower.on_death)
    for follower in followers:
        _guarded(follower.on_exited, status)


def _guarded(listener: Callable[..., None], *arguments: int) -> None:
    try:
        listener(*arguments)
    except Exception:
        log.exception("the host failed while it handled the death of a worker")
