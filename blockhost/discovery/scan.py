"""Imports the block files in child processes, and finds the file that hangs or kills a child."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from blockhost._errors import UserError
from blockhost.discovery.explain import failure
from blockhost.discovery.reports import Enter, Findings, Leave, Report
from blockhost.model.catalog import LoadFailure, Source
from blockhost.process.child import Child
from blockhost.process.exits import describe_exit

# The time that the child has for its own start, before it executes any block file.
_START_SECONDS = 120.0
_QUOTED_OUTPUT = 400


@dataclass
class _Step:
    key: str
    block: str
    seconds: float
    """The time that the step has left. Time spent in a nested step does not count."""


class Scan:
    """One pass over the block files.

    A single child imports all of them, so that a shared dependency is imported once. If it hangs or
    dies, a new child continues with the remaining files.
    """

    def __init__(self, roots: list[str], sources: dict[str, Source], timeout: float) -> None:
        self.sources = dict(sources)
        self.findings: dict[str, Findings] = {}
        self._roots = roots
        self._timeout = timeout
        self._lost_blocks: list[tuple[str, LoadFailure]] = []

    def run(self) -> None:
        while self._pending():
            with Child(self._probe) as child:
                self._follow(child)
        for key, lost in self._lost_blocks:
            self.findings[key].failures.append(lost)

    def _pending(self) -> list[str]:
        listed = (key for key, source in self.sources.items() if source.listed)
        return [key for key in listed if key not in self.findings]

    def _probe(self, send: Callable[[Report], None]) -> None:
        # Only the child imports this, because it loads pydantic.
        from blockhost.discovery.probe import probe

        probe(self._roots, self.sources, self._pending(), send)

    def _follow(self, child: Child) -> None:
        steps = [_Step("", "", _START_SECONDS)]
        done: list[Findings] = []
        while len(self.findings) < sum(source.listed for source in self.sources.values()):
            started = time.monotonic()
            report = child.receive(started + steps[-1].seconds)
            steps[-1].seconds -= time.monotonic() - started
            if isinstance(report, Enter):
                steps.append(_Step(report.key, report.block, self._timeout))
            elif isinstance(report, Leave):
                steps.pop()
            elif isinstance(report, Findings):
                self.findings[report.key] = report
                done.append(report)
                steps[0].seconds = self._timeout
            else:
                self._judge(child, steps[-1], done)
                return

    def _judge(self, child: Child, step: _Step, done: list[Findings]) -> None:
        """Records a hang or a crash as a failure of the step that was executing."""
        hung = child.exit_code is None
        # An earlier file may have left a timer or a thread that did this. The suspect then
        # comes first in the next child, and is blamed only if it fails there too.
        if done and (not hung or done[-1].left_threads or not step.key):
            return
        if hung:
            child.abort()
        message = self._hang_message() if hung else _death_message(child)
        if not step.key:
            raise UserError(f"could not examine the blocks: the process for that {message}")
        source = self.sources[step.key]
        fatal = failure(source.path, _line_in(source.path, child.stacks), step.block, message)
        if step.block:
            self._lost_blocks.append((step.key, fatal))
            self.sources[step.key] = replace(
                source, failed_blocks=source.failed_blocks | {step.block}
            )
        elif source.fatal:  # The module was skipped, so the fault is in a package above it.
            self.findings[step.key] = Findings(step.key, failures=[source.fatal])
        else:
            self.sources[step.key] = replace(source, fatal=fatal)

    def _hang_message(self) -> str:
        return (
            f"timed out: still loading after {self._timeout:g} s; "
            "move slow work into `run`, or raise --import-timeout"
        )


def _death_message(child: Child) -> str:
    message = f"{describe_exit(child.exit_code or 0)} while loading"
    output = child.output.strip()[-_QUOTED_OUTPUT:]
    return f"{message}; its last output: {output}" if output else message


def _line_in(path: str, stacks: str) -> int:
    """Returns the innermost line of this file in a dump of all threads' stacks, or 0.

    The main thread, which does the importing, comes last in the dump.
    """
    escaped = re.escape(path.encode("ascii", "backslashreplace").decode())
    for thread in reversed(re.split(r"(?im)^(?:current )?thread ", stacks)):
        if frame := re.search(rf'File "{escaped}", line (\d+)', thread):
            return int(frame[1])
    return 0
