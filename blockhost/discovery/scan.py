"""Imports the block files in child processes, and finds the file that hangs or kills a child."""

import re
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from msgspec.structs import replace

from blockhost._errors import UserError
from blockhost.discovery.explain import failure
from blockhost.discovery.probe_link import ProbeLink
from blockhost.discovery.reports import Findings
from blockhost.model.catalog import LoadFailure, Source
from blockhost.process.child import Child, wait_for_any
from blockhost.process.exits import describe_exit

if TYPE_CHECKING:
    from blockhost.discovery.division import Division

# More children join once the first has used this much CPU, or has spent four times as long on
# one file. The time of the whole pass does not count, since a busy machine has no CPU to add.
ALONE_SECONDS = 0.25
_QUOTED_OUTPUT = 400


class Scan:
    """One pass over the block files.

    The first child imports them in order, so that a shared dependency is imported once. If it hangs
    or dies, a new child continues with the remaining files.

    If that is slow, more children take files from the end. The result must not depend on that, so
    their work is dropped at any sign that a file affects another, and at any hang or crash. The
    pass then goes on with one child at a time.
    """

    def __init__(
        self, roots: list[str], sources: dict[str, Source], timeout: float, children: int | None
    ) -> None:
        """`children` is the most that work at once. None stands for what the machine allows."""
        self.sources = dict(sources)
        self.findings: dict[str, Findings] = {}
        """They are in the order of the sources once `run` has returned."""
        self._roots = roots
        self._timeout = timeout
        self._children = children
        self._lost_blocks: list[tuple[str, LoadFailure]] = []

    def run(self) -> None:
        while pending := self._pending():
            with ExitStack() as cleanup:
                self._follow(self._start_child(cleanup), pending)
        for key, lost in self._lost_blocks:
            self.findings[key].failures.append(lost)
        self.findings = {key: self.findings[key] for key in self.sources if key in self.findings}

    def _pending(self) -> list[str]:
        listed = (key for key, source in self.sources.items() if source.listed)
        return [key for key in listed if key not in self.findings]

    def _start_child(self, cleanup: ExitStack) -> ProbeLink:
        return ProbeLink(self._roots, self.sources, self._timeout, cleanup)

    def _follow(self, first: ProbeLink, keys: list[str]) -> None:
        """Has these modules examined, and returns early if a new first child is needed."""
        while len(first.done) < len(keys):
            if first.key is None:
                first.examine(keys[len(first.done)])
            if self._children != 1 and _is_slow(first):
                self._children, limit = 1, self._children
                if self._divide(first, keys, limit):
                    return
                continue
            wait_for_any([first.child])
            if not first.read() and first.has_failed:
                self._keep(first)
                self._judge(first)
                return
        self._keep(first)

    def _divide(self, first: ProbeLink, keys: list[str], limit: int | None) -> bool:
        """Lets more children help. Returns False if the first one is to go on alone instead."""
        from blockhost.discovery.division import Division, affordable_children

        limit = limit or affordable_children()
        if limit == 1 or len(keys) - len(first.done) < 2:
            return False
        division = Division(self.sources, keys, first)
        with ExitStack() as cleanup:
            if self._share(division, limit, cleanup):
                self._keep(*division.links)
                return True
            for link in division.links:
                if link.has_failed and link.child.exit_code is None:
                    if link is first and division.first_is_in_order:
                        return False
                    self._judge(link)  # This saves waiting for the same hang again.
                    return True
        if first.has_failed and len(division.links) > 1:
            return True  # It may have died of the memory that the others took.
        # A child that has skipped a file has not seen what that file does to later ones.
        return not division.first_is_in_order

    def _share(self, division: "Division", limit: int, cleanup: ExitStack) -> bool:
        """Keeps the children busy, and returns whether they finished with a result to trust."""
        while True:
            for link in division.links:
                if findings := link.read():
                    division.note(link, findings)
                elif link.has_failed:
                    return False
            if division.is_in_doubt:
                return False
            for link in division.links:
                if link.key is None and (key := division.next_for(link)):
                    link.examine(key)
            if division.read_a_file():
                continue
            if len(division.links) < limit and division.has_work_for_another():
                try:
                    division.links.append(self._start_child(cleanup))
                except OSError:  # The system allows no more processes.
                    limit = len(division.links)
            elif busy := [link.child for link in division.links if link.key]:
                wait_for_any(busy)
            elif division.is_finished:
                return True

    def _keep(self, *links: ProbeLink) -> None:
        self.findings.update((found.key, found) for link in links for found in link.done)

    def _judge(self, link: ProbeLink) -> None:
        """Records a hang or a crash as a failure of the step that was executing."""
        child, step, done = link.child, link.step, link.done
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


def _is_slow(link: ProbeLink) -> bool:
    used = link.done[-1].effects.cpu_seconds if link.done else 0
    return used >= ALONE_SECONDS or time.monotonic() - link.began >= 4 * ALONE_SECONDS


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
