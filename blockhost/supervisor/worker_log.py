"""Redacts and bounds a worker's text on its way to the host's log and to callers."""

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping

from blockhost.ipc.messages import MAX_LINE, Logged
from blockhost.model.outcome import bounded
from blockhost.model.redaction import Redactor
from blockhost.model.run import LogLine
from blockhost.supervisor.run import SupervisedRun

MAX_LOG_BYTES = 16 * 1024
_LAST_LINES = 40
# Each secret that is remembered costs a search of every line.
_REMEMBERED_RUNS = 128

_Runs = Mapping[int, SupervisedRun]


class _RecentSecrets:
    """The secrets of a worker's current runs and of its last few, since a block may keep one."""

    def __init__(self, runs: _Runs, of: Callable[[SupervisedRun], tuple[str, ...]]) -> None:
        self._runs, self._of = runs, of
        self._groups: dict[tuple[str, ...], None] = {}
        self._redactor: Redactor | None = None

    def add(self, secrets: tuple[str, ...]) -> None:
        if secrets not in self._groups:
            if len(self._groups) >= _REMEMBERED_RUNS + len(self._runs):
                in_use = set(map(self._of, self._runs.values()))
                del self._groups[next(old for old in self._groups if old not in in_use)]
            self._groups[secrets] = None
            self._redactor = None

    @property
    def redactor(self) -> Redactor:
        if self._redactor is None:
            self._redactor = Redactor(tuple(text for group in self._groups for text in group))
        return self._redactor


class WorkerLog:
    def __init__(self, runs: _Runs, write_stray: Callable[[LogLine], None]) -> None:
        self.credential_secrets = _RecentSecrets(runs, lambda run: run.secrets)
        self.secret_inputs = _RecentSecrets(runs, lambda run: run.secret_inputs)
        """These are hidden only in text that has no certain owner. A caller chooses them, so
        they must not garble another run's lines. The worker hides them in their own run's."""
        self.last_lines: deque[tuple[int, str]] = deque(maxlen=_LAST_LINES)
        """The end of standard error, for the report of a crash. Each has its writer's ticket."""
        self._runs = runs
        self._write_stray = write_stray
        self._unfinished = b""

    def redact(self, text: str) -> str:
        return self.secret_inputs.redactor.text(self.credential_secrets.redactor.text(text))

    def record(self, ticket: int, logged: Logged) -> None:
        redactor, run, cut = self.credential_secrets.redactor, self._runs.get(ticket), logged.cut
        text = redactor.text(logged.text, cut=cut)
        # A thread or task that outlives its run may be working for any other.
        if logged.shared or run is None:
            text = self.secret_inputs.redactor.text(text, cut=cut)
        text = bounded(text + " [...]" * cut, MAX_LOG_BYTES)
        line = LogLine(logged.level, text, logged.time, bounded(redactor.text(logged.source), 256))
        if logged.source in ("stderr", "raw"):
            self.last_lines.append((ticket, text))
        if run and not run.ended:
            run.listener.on_log(line)
        else:
            self._write_stray(line)

    def feed(self, data: bytes) -> None:
        """Takes what was written straight to descriptors 1 and 2. Empty data ends the last line."""
        *lines, rest = (self._unfinished + data).split(b"\n")
        if rest and not data:
            lines, rest = [rest], b""
        self._unfinished = rest[:MAX_LINE]
        now = time.time()
        for line in filter(None, lines):
            text = line[:MAX_LINE].decode(errors="replace")
            self.record(0, Logged(logging.WARNING, text, len(line) >= MAX_LINE, now, "raw", True))
