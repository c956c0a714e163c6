"""Puts back the settings of the whole process that a run has changed.

The functions that change a setting are wrapped, so a run that calls none of them costs nothing.
A setting is put back when the last run that changed it has ended. What a module sets while it is
imported stays, since its code will not run again.
"""

import asyncio
import builtins
import functools
import gc
import io
import locale
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

from blockhost.ipc.messages import Damage
from blockhost.worker.attribution import Owner, acting_owner, current
from blockhost.worker.wrapping import wrap

_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
# The limit on data is left out, because the worker itself keeps adjusting it.
_LIMITS = {getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")} - {
    resource.RLIMIT_DATA
}


class _Setting:
    def __init__(self, name: str, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        self._name, self._read, self._write = name, read, write
        self._lock = threading.RLock()
        self._changers: set[Owner] = set()
        self._original: Any = None

    def changed_by(
        self, holder: object, *names: str, when: Callable[..., bool] | None = None
    ) -> None:
        """Watches these functions. `when` tells from a call's arguments whether it matters."""

        def watched(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            if (when is None or when(*args, **kwargs)) and (owner := acting_owner()):
                self._note(owner)
            return function(*args, **kwargs)

        for name in names:
            if hasattr(holder, name):
                wrap(holder, name, watched)

    def _note(self, owner: Owner) -> None:
        with self._lock:
            if owner not in self._changers:
                if not self._changers:
                    self._original = _as_worker(self._reading)
                self._changers.add(owner)
                owner.at_end(functools.partial(self._put_back, owner))

    def _reading(self) -> Any:
        try:
            return self._read()
        except OSError:  # As when the working directory has been removed.
            return None

    def _put_back(self, owner: Owner) -> None:
        with self._lock:
            self._changers.discard(owner)
            if self._changers or self._original in (None, _as_worker(self._reading)):
                return
            try:
                _as_worker(self._write, self._original)
            except (OSError, ValueError):
                owner.warn(f"changed {self._name}, and the worker cannot undo that")
                owner.report_damage(Damage.SETTING_CHANGED)
            else:
                owner.warn(
                    f"left {self._name} changed, which all runs in a worker share. "
                    "The worker has undone that"
                )


def _as_worker(function: Callable[..., Any], *args: Any) -> Any:
    """Calls the function on no run's behalf, so that the wrappers pass it through."""
    token = current.set(None)
    try:
        return function(*args)
    finally:
        current.reset(token)


def install(loop: asyncio.AbstractEventLoop) -> None:
    _Setting("the working directory", os.getcwd, os.chdir).changed_by(os, "chdir", "fchdir")
    _Setting("the umask", _umask, os.umask).changed_by(os, "umask")
    _Setting("a resource limit", _limits, _set_limits).changed_by(
        resource, "setrlimit", "prlimit", when=lambda *args: resource.RLIMIT_DATA not in args[:1]
    )
    priority = (os.PRIO_PROCESS, os.getpid())
    _Setting(
        "the priority", lambda: os.getpriority(*priority), lambda to: os.setpriority(*priority, to)
    ).changed_by(os, "nice", "setpriority")
    _Setting("the recursion limit", sys.getrecursionlimit, sys.setrecursionlimit).changed_by(
        sys, "setrecursionlimit"
    )
    _Setting(
        "the default socket timeout",
        lambda: [socket.getdefaulttimeout()],
        lambda saved: socket.setdefaulttimeout(*saved),
    ).changed_by(socket, "setdefaulttimeout")
    _Setting(
        "garbage collection", gc.isenabled, lambda on: gc.enable() if on else gc.disable()
    ).changed_by(gc, "disable")
    set_locale = functools.partial(locale.setlocale, locale.LC_ALL)
    _Setting("the locale", set_locale, set_locale).changed_by(locale, "setlocale")
    _watch_output_descriptors()
    _watch_signals()
    _watch_loop(loop)


def _umask() -> int:
    os.umask(mask := os.umask(0o077))
    return mask


def _limits() -> dict[int, tuple[int, int]]:
    return {kind: resource.getrlimit(kind) for kind in _LIMITS}


def _set_limits(limits: dict[int, tuple[int, int]]) -> None:
    for kind, limit in limits.items():
        if resource.getrlimit(kind) != limit:
            resource.setrlimit(kind, limit)


def _watch_output_descriptors() -> None:
    """Descriptors 1 and 2 both lead to the front, and the block's subprocesses inherit them."""
    spare = os.dup(1)

    def reconnect(_: object) -> None:
        for fd in (1, 2):
            os.dup2(spare, fd)

    setting = _Setting(
        "descriptor 1 or 2", lambda: [os.fstat(fd).st_ino for fd in (1, 2)], reconnect
    )
    setting.changed_by(os, "dup2", when=lambda fd, fd2, *_, **__: fd2 in (1, 2))
    setting.changed_by(os, "close", when=lambda fd: fd in (1, 2))
    # A file object closes its descriptor when it is dropped.
    setting.changed_by(io, "open", when=lambda file, *_, **__: type(file) is int and file in (1, 2))
    builtins.open = io.open


# Signals.


class _RunHandler:
    """A block's signal handler. What it raises goes to its own run, whichever code it interrupts.

    A handler that a module has set belongs to the run that last set an alarm.
    """

    alarm_owner: Owner | None = None

    def __init__(self, handler: Callable[..., object], owner: Owner | None) -> None:
        self.handler, self._owner = handler, owner

    def __call__(self, *args: object) -> None:
        owner = self._owner or self.alarm_owner
        interrupted, token = current.get(), current.set(owner)
        try:
            self.handler(*args)
        except BaseException as error:
            if owner is None or owner is interrupted:
                raise
            owner.interrupt(error)
        finally:
            current.reset(token)


def _bare(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _RunHandler) else handler


def _watch_signals() -> None:
    def set_handler(function: Callable[..., Any], /, signalnum: int, handler: Any) -> Any:
        owner = acting_owner()
        if callable(handler) and (owner or signalnum == signal.SIGALRM):
            handler = _RunHandler(handler, owner)
        return _bare(function(signalnum, handler))

    def set_alarm(function: Callable[..., Any], /, *args: Any) -> Any:
        _RunHandler.alarm_owner = current.get()
        return function(*args)

    wrap(signal, "signal", set_handler)
    wrap(signal, "alarm", set_alarm)
    wrap(signal, "setitimer", set_alarm)
    wrap(signal, "getsignal", lambda function, signalnum: _bare(function(signalnum)))
    # They are one setting, because an alarm without its handler would end the worker.
    _Setting("a signal handler or an alarm", _signals, _set_signals).changed_by(
        signal, "signal", "alarm", "setitimer"
    )


def _signals() -> tuple[dict[int, Any], list[int]]:
    """Returns the handlers, and which timers are off."""
    handlers = {int(number): signal.getsignal(number) for number in signal.valid_signals()}
    return handlers, [timer for timer in _TIMERS if not signal.getitimer(timer)[0]]


def _set_signals(saved: tuple[dict[int, Any], list[int]]) -> None:
    handlers, stopped_timers = saved
    for timer in stopped_timers:
        signal.setitimer(timer, 0)
    for number, handler in handlers.items():
        if signal.getsignal(number) != handler:
            # None stands for a handler that was not set from Python, and cannot be set again.
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


# The event loop.


def _watch_loop(loop: Any) -> None:
    parts = {
        "default executor": "_default_executor",
        "exception handler": "_exception_handler",
        "task factory": "_task_factory",
        "debug": "_debug",
    }
    for part, attribute in parts.items():
        setter = "set_" + part.replace(" ", "_")
        _Setting(
            f"the event loop's {part} setting",
            functools.partial(lambda name: [getattr(loop, name)], attribute),
            functools.partial(lambda name, saved: getattr(loop, name)(*saved), setter),
        ).changed_by(loop, setter)

    def refuse(*_: object, **__: object) -> None:
        if owner := current.get():
            owner.warn("tried to shut down the default executor, which all runs in a worker share")

    async def refuse_later(*_: object, **__: object) -> None:
        refuse()

    loop._default_executor.shutdown = refuse
    loop.shutdown_default_executor = refuse_later
