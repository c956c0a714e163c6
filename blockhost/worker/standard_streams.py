"""Gives each run its own `sys.stdout` and `sys.stderr`.

Assigning to either, as `contextlib.redirect_stdout` does, changes it for the assigning run and its
tasks and threads. Python code reaches the streams through properties of the `sys` module's class.
`print` and other C code read the module's dict, which holds a stream that forwards to the run's.
"""

import contextlib
import functools
import io
import sys
from types import ModuleType
from typing import Any

from blockhost.worker.attribution import Owner, current


class SharedText(io.TextIOWrapper):
    """The stream that runs have until they assign another. No run can spoil it for the others."""

    def __init__(self, raw: Any) -> None:
        super().__init__(raw, "utf-8", "backslashreplace", write_through=True)

    def detach(self) -> Any:
        return self.buffer

    def reconfigure(self, **_: Any) -> None:
        """Does nothing. With a buffer, for one, a run's text would be sent as another's."""


class _Forwarder:
    def __init__(self, shared: SharedText) -> None:
        self._shared = shared
        self._assigned: dict[Owner | None, Any] = {}

    def own_stream(self) -> Any:
        return self._assigned.get(current.get(), self._shared)

    def assign(self, stream: Any) -> None:
        owner = current.get()
        if owner and owner not in self._assigned:
            owner.at_end(functools.partial(self._forget, owner))
        # `unittest.mock.patch` saves what the module's dict holds, and assigns that afterwards.
        self._assigned[owner] = self._shared if stream is self else stream

    def _forget(self, owner: Owner) -> None:
        with contextlib.suppress(Exception):
            self._assigned.pop(owner).flush()

    def write(self, text: str) -> Any:
        stream = self._assigned.get(current.get(), self._shared)
        return len(text) if stream is None else stream.write(text)

    def flush(self) -> None:
        if (stream := self.own_stream()) is not None:
            stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own_stream(), name)


def install(stdout: SharedText, stderr: SharedText) -> None:
    forwarders = {"stdout": _Forwarder(stdout), "stderr": _Forwarder(stderr)}
    vars(sys).update(forwarders)

    class Sys(ModuleType):
        def __getattr__(self, name: str) -> Any:
            # Without this method, Python 3.14 would read the dict and skip the properties.
            raise AttributeError(f"module 'sys' has no attribute {name!r}")

    for name, forwarder in forwarders.items():
        setattr(Sys, name, _property_for(forwarder))
    sys.__class__ = Sys


def _property_for(forwarder: _Forwarder) -> property:
    return property(
        lambda _: forwarder.own_stream(),
        lambda _, stream: forwarder.assign(stream),
        lambda _: forwarder.assign(forwarder),
    )


def uninstall() -> None:
    """Makes the streams ordinary again, for a process that a block has forked."""
    sys.__class__ = ModuleType
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
