"""A worker's text, on its way to the host's log and to callers: redacted and bounded."""

import logging
import time
from collections import deque
from collections.abc import Callable

from blockhost.ipc.protocol import MAX_LINE
from blockhost.model.outcome import bounded
from blockhost.model.redaction import Redactor
from blockhost.supervisor.job import Job, LogLine

MAX_LOG_BYTES = 16 * 1024
_TAIL_LINES, _TAIL_BYTES = 40, 4096
# Each secret that is remembered costs a search of every line.
_REMEMBERED_RUNS = 128


class _Recent:
    """The secrets of a worker's jobs and of its last few, since a block may keep one."""

    def __init__(self, jobs: dict[int, Job], of: Callable[[Job], tuple[str, ...]]) -> None:
        self._jobs, self._of = jobs, of
        self._groups: dict[tuple[str, ...], None] = {}
        self._redactor: Redactor | None = None

    def add(self, secrets: tuple[str, ...]) -> None:
        if secrets not in self._groups:
            if len(self._groups) >= _REMEMBERED_RUNS + len(self._jobs):
                in_use = set(map(self._of, self._jobs.values()))
                del self._groups[next(old for old in self._groups if old not in in_use)]
            self._groups[secrets] = None
            self._redactor = None

    @property
    def redactor(self) -> Redactor:
        if self._redactor is None:
            self._redactor = Redactor(tuple(text for group in self._groups for text in group))
        return self._redactor


class WorkerLog:
    def __init__(self, jobs: dict[int, Job], write: Callable[[LogLine], None]) -> None:
        self.vault_secrets = _Recent(jobs, lambda job: job.secrets)
        self.secret_inputs = _Recent(jobs, lambda job: job.secret_inputs)
        """Only for text with no owner. A caller chooses them, so they must not garble the
        lines of another; the worker masks them in their own run's."""
        self._jobs = jobs
        self._write = write
        self._unfinished = b""
        self._tail: deque[tuple[int, str]] = deque(maxlen=_TAIL_LINES)

    def redact(self, text: str) -> str:
        return self.secret_inputs.redactor.text(self.vault_secrets.redactor.text(text))

    def record(
        self, job_id: int, level: int, text: str, cut: bool, at: float, source: str, shared: bool
    ) -> None:
        redactor = self.vault_secrets.redactor
        text = redactor.text(text, cut=cut)
        # A thread or task that outlives its run may be working for any other.
        if shared or job_id not in self._jobs:
            text = self.secret_inputs.redactor.text(text, cut=cut)
        text = bounded(text + " [...]" * cut, MAX_LOG_BYTES)
        line = LogLine(level, text, at, bounded(redactor.text(source), 256))
        if source in ("stderr", "raw"):
            self._tail.append((job_id, line.text))
        job = self._jobs.get(job_id)
        if job and not job.ended:
            job.on_log(line)
        else:
            self._write(line)

    def feed(self, data: bytes) -> None:
        """Takes what was written straight to descriptors 1 and 2. No data ends the last line."""
        *lines, rest = (self._unfinished + data).split(b"\n")
        if rest and not data:
            lines, rest = [rest], b""
        self._unfinished = rest[:MAX_LINE]
        now = time.time()
        for line in filter(None, lines):
            text = line[:MAX_LINE].decode(errors="replace")
            self.record(0, logging.WARNING, text, len(line) >= MAX_LINE, now, "raw", True)

    def tail(self, job_id: int) -> str:
        """The last lines of standard error, without what other runs printed."""
        lines = [text for owner, text in self._tail if owner in (0, job_id)]
        return bounded("\n".join(lines), _TAIL_BYTES)
