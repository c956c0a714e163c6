"""Asks for a new worker when ended runs have left too many descriptors or threads behind.

What a run in progress holds is never a leak. Descriptors that Python code opens are noted with
their owner. One that a C library opens is put down to the run that ended last before it was seen.
"""

import asyncio
import builtins
import contextlib
import contextvars
import gc
import io
import os
import resource
import socket
from collections import Counter
from collections.abc import Callable
from typing import Any

from blockhost.ipc.messages import Damage
from blockhost.process import memory
from blockhost.worker import attribution
from blockhost.worker.attribution import Owner, current
from blockhost.worker.wrapping import wrap

# A shared client keeps connections that ended runs have opened, so these bounds are generous.
_MAX_DESCRIPTORS = 4096
_MAX_THREADS = 256
_CHECK_SECONDS = 0.5


class LeakWatch:
    def __init__(self, loop: asyncio.AbstractEventLoop, is_idle: Callable[[], bool]) -> None:
        self._loop = loop
        self._is_idle = is_idle
        self._limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._max_descriptors = min(_MAX_DESCRIPTORS, self._limit // 2)
        self._max_threads = min(_MAX_THREADS, (memory.room_in_threads() or 2**20) // 3)
        self._openers: dict[int, Owner | None] = {}
        self._suspects: dict[int, Owner] = {}
        """For each descriptor with no known opener, the run that it is put down to."""
        self._high_opens = 0
        """How many descriptors past the bound have been opened since the last check."""
        self._last: Owner | None = None
        self._check_planned = False
        self._found = False
        self._watch_opening()

    def run_ended(self, owner: Owner) -> None:
        self._last = owner
        if not self._check_planned:
            self._check_planned = True
            self._loop.call_later(_CHECK_SECONDS, self._check, context=contextvars.Context())
        # A batch can use up all descriptors or threads long before the planned check.
        if self._high_opens > self._max_descriptors >> 4:
            self._check_descriptors()
        if owner.started_threads:
            self._check_threads()

    def _check(self) -> None:
        self._check_planned = False
        self._check_descriptors()
        self._check_threads()

    def _check_threads(self) -> None:
        left = [owner for owner in attribution.owners_of_threads() if owner.ended]
        if len(left) > self._max_threads:
            self._report(left, Damage.THREADS_LEAKED)

    def _check_descriptors(self) -> None:
        self._high_opens = 0
        if not self._found and len(self._leaked_descriptors()) > self._max_descriptors:
            gc.collect()  # This closes files that only a reference cycle holds.
            if len(left := self._leaked_descriptors()) > self._max_descriptors:
                self._report(left, Damage.DESCRIPTORS_LEAKED)

    def _leaked_descriptors(self) -> list[Owner]:
        """Returns the owner of each descriptor that has outlived its run."""
        assert self._last
        noted = self._openers.copy()
        try:
            fds = set(map(int, os.listdir("/dev/fd")))
        except OSError:  # There is not even a descriptor left for the listing.
            fds = set(filter(_is_open, range(min(self._limit, 16 * _MAX_DESCRIPTORS))))
        for fd in noted.keys() - fds:
            self._openers.pop(fd, None)
        self._suspects = {fd: self._suspects.get(fd, self._last) for fd in fds - noted.keys()}
        left = [owner for fd in fds if (owner := noted.get(fd)) and owner.ended]
        # A run in progress may hold the others, so they count only if the worker is nearly full.
        if self._is_idle() or len(fds) > 0.9 * self._limit:
            left += self._suspects.values()
        return left

    def _report(self, owners: list[Owner], damage: Damage) -> None:
        if not self._found:
            self._found = True
            ((block, _),) = Counter(owner.block for owner in owners).most_common(1)
            next(owner for owner in owners if owner.block == block).report_damage(damage)

    def _note(self, fd: int) -> None:
        self._openers[fd] = current.get()
        self._high_opens += fd >= self._max_descriptors

    def _watch_opening(self) -> None:
        def noting(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            opened = function(*args, **kwargs)
            for each in opened if type(opened) is tuple else (opened,):
                self._note(each if type(each) is int else each.fileno())
            return opened

        for name in ("open", "dup", "pipe"):
            wrap(os, name, noting)
            # `shutil.rmtree` and others look here to learn what the function can do.
            if getattr(os, name).__wrapped__ in os.supports_dir_fd:
                os.supports_dir_fd.add(getattr(os, name))
        wrap(io, "open", noting)
        builtins.open = io.open
        make_socket = socket.socket.__init__

        def make_noted_socket(made: socket.socket, /, *args: Any, **kwargs: Any) -> None:
            make_socket(made, *args, **kwargs)
            self._note(made.fileno())

        socket.socket.__init__ = make_noted_socket  # type: ignore[method-assign,assignment]


def _is_open(fd: int) -> bool:
    with contextlib.suppress(OSError):
        os.fstat(fd)
        return True
    return False
