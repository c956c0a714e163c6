"""A worker's text, on its way to the host's log and to callers: redacted and bounded."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable

from blockhost.engine.outcome import bounded
from blockhost.engine.redaction import Redactor, redactor_for
from blockhost.worker.job import Job, LogLine
from blockhost.worker.protocol import MAX_LINE

MAX_LOG_BYTES = 16 * 1024
_TAIL_LINES, _TAIL_BYTES = 40, 4096
# Text with no owner may quote any secret that the worker has seen. Each costs a search a line.
_REMEMBERED_SECRETS = 128


class WorkerLog:
    def __init__(self, jobs: dict[int, Job], write: Callable[[LogLine], None]) -> None:
        self._jobs = jobs
        self._write = write
        self._secrets: dict[tuple[str, ...], None] = {}
        self._redactor: Redactor | None = None
        self._unfinished = b""
        self._tail: deque[tuple[int, str]] = deque(maxlen=_TAIL_LINES)

    def remember(self, secrets: tuple[str, ...]) -> None:
        if secrets not in self._secrets:
            if len(self._secrets) >= _REMEMBERED_SECRETS + len(self._jobs):
                in_use = {job.secrets for job in self._jobs.values()}
                del self._secrets[next(old for old in self._secrets if old not in in_use)]
            self._secrets[secrets] = None
            self._redactor = None

    def redact(self, text: str) -> str:
        """Hides the secrets of every run, since a block may keep one from an earlier run."""
        if not self._secrets:
            return text
        if self._redactor is None:
            self._redactor = redactor_for(tuple(s for group in self._secrets for s in group))
        return self._redactor.text(text)

    def record(self, job_id: int, level: int, text: str, cut: bool, at: float, source: str) -> None:
        text = self.redact(text)
        if cut:
            # The cut may have gone through a secret, whose start would not be recognised.
            text = text[: max(0, len(text) - _longest_spelling(self._secrets))] + " [...]"
        line = LogLine(level, bounded(text, MAX_LOG_BYTES), at, bounded(self.redact(source), 256))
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
            self.record(0, logging.WARNING, text, len(line) >= MAX_LINE, now, "raw")

    def tail(self, job_id: int) -> str:
        """The last lines of standard error, without what other runs printed."""
        lines = [text for owner, text in self._tail if owner in (0, job_id)]
        return bounded("\n".join(lines), _TAIL_BYTES)


def _longest_spelling(groups: Iterable[tuple[str, ...]]) -> int:
    return 6 * max((len(secret.encode()) for group in groups for secret in group), default=0)
