"""Discovery's end of one child: gives it files one at a time, and times what it executes."""

import fcntl
import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from msgspec import Struct

from blockhost.discovery.reports import Enter, Findings, Leave, Report
from blockhost.model.catalog import Source
from blockhost.process.child import Child

# The time that the child has for its own start, before it executes any block file.
_START_SECONDS = 120.0
_INDEX = struct.Struct("!I")


class Step(Struct):
    """The execution of a module or of a block in it. The child's own work has no key."""

    key: str
    block: str
    seconds: float
    """The time that the step has left. Time spent in a nested step does not count."""


class ProbeLink:
    """Starts a child at once. Closing `cleanup` kills it."""

    def __init__(
        self, roots: list[str], sources: dict[str, Source], timeout: float, cleanup: ExitStack
    ) -> None:
        self.key: str | None = None
        """The module that it has been given and has not finished."""
        self.began = 0.0
        """When it was given that module."""
        self.done: list[Findings] = []
        self._keys = list(sources)
        self._timeout = timeout
        self._steps = [Step("", "", _START_SECONDS)]
        self._counted_until = 0.0
        reader, self._orders = _pipe(cleanup)

        def work(send: Callable[[Report], None]) -> None:
            # Only the child imports this, because it loads pydantic.
            from blockhost.discovery.probe import probe

            probe(roots, sources, self._ordered_keys(reader), send)

        self.child = cleanup.enter_context(Child(work))

    @property
    def step(self) -> Step:
        """The innermost step that is executing."""
        return self._steps[-1]

    @property
    def has_failed(self) -> bool:
        """Whether it had hung or died over its module when `read` last returned None."""
        return self.key is not None and (self.child.exit_code is not None or self.step.seconds <= 0)

    def examine(self, key: str) -> None:
        """Gives the child its next module."""
        self.key = key
        self.began = self._counted_until = time.monotonic()
        os.write(self._orders, _INDEX.pack(self._keys.index(key)))

    def read(self) -> Findings | None:
        """Returns the findings of its module if they have arrived. It does not wait."""
        while self.key is not None:
            now = time.monotonic()
            self.step.seconds -= now - self._counted_until
            self._counted_until = now
            report = self.child.receive(now)
            if isinstance(report, Enter):
                self._steps.append(Step(report.key, report.block, self._timeout))
            elif isinstance(report, Leave):
                self._steps.pop()
            elif isinstance(report, Findings):
                self.key, self._steps[0].seconds = None, self._timeout
                self.done.append(report)
                return report
            else:
                break
        return None

    def _ordered_keys(self, reader: int) -> Iterator[str]:
        while order := os.read(reader, _INDEX.size):
            yield self._keys[_INDEX.unpack(order)[0]]


def _pipe(cleanup: ExitStack) -> list[int]:
    """Returns a pipe's ends. They avoid the standard streams' numbers, which a child replaces."""
    ends = []
    for end in os.pipe():
        ends.append(fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3))
        os.close(end)
        cleanup.callback(os.close, ends[-1])
    return ends
