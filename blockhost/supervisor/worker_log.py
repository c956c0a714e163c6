"""Redacts and bounds a worker's text on its way to the host's log and to callers.

A block decides how much work that is, so each method is a generator that a `Backlog` can pause.
"""

import itertools
import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from typing import Any

from blockhost.ipc.messages import MAX_LINE, Logged, ResourceChanged, ResourceStage
from blockhost.model.outcome import Failure, bounded
from blockhost.model.redaction import (
    Redactor,
    publishable,
    redactor_for,
    texts_to_hide,
    without_pieces,
)
from blockhost.model.run import LogLine
from blockhost.supervisor.backlog import Steps
from blockhost.supervisor.run import SupervisedRun

MAX_LOG_BYTES = 16 * 1024
_LAST_LINES = 40
# How many sets of secrets are remembered, and how many characters in all.
_REMEMBERED_CREDENTIALS, _REMEMBERED_INPUTS = (2048, 2**23), (128, 2**20)
# Text that belongs to no run is searched for pieces of the secrets of so many recent runs.
_RECENT_RUNS = 8

_Runs = Mapping[int, SupervisedRun]
_Secrets = tuple[str, ...]


class _RecentSecrets:
    """The secrets of a worker's current runs and of its recent ones, since a block may keep one."""

    def __init__(
        self, runs: _Runs, of: Callable[[SupervisedRun], _Secrets], most: tuple[int, int]
    ) -> None:
        self._runs, self._of, self._most = runs, of, most
        self._groups: dict[_Secrets, None] = {}
        """In the order of their last use."""
        self._characters = 0
        self.pinned: dict[int, _Secrets] = {}
        """Those that a resource holds, by its number. They are not forgotten while it lives."""
        self._redactor = Redactor()
        self._changes: dict[_Secrets, bool] = {}
        """What to add to the redactor (true) or to drop from it, once there is text to redact."""

    def add(self, secrets: _Secrets) -> None:
        if secrets in self._groups:
            del self._groups[secrets]
        else:
            self._characters += sum(map(len, secrets))
            self._forget_oldest()
            self._note_change(secrets, True)
        self._groups[secrets] = None

    def newest(self) -> _Secrets:
        groups = itertools.islice(reversed(self._groups), _RECENT_RUNS)
        return tuple(sorted(secret for group in groups for secret in group))

    def _forget_oldest(self) -> None:
        most_groups, most_characters = self._most
        in_use: set[_Secrets] | None = None
        while (
            len(self._groups) >= most_groups + len(self._runs) or self._characters > most_characters
        ):
            if in_use is None:
                in_use = {*map(self._of, self._runs.values()), *self.pinned.values()}
            oldest = next((old for old in self._groups if old not in in_use), None)
            if oldest is None:
                return
            del self._groups[oldest]
            self._characters -= sum(map(len, oldest))
            self._note_change(oldest, False)

    def _note_change(self, secrets: _Secrets, wanted: bool) -> None:
        if self._changes.pop(secrets, None) is None:  # Otherwise the two changes cancel out.
            self._changes[secrets] = wanted

    def redact(self, text: str, cut: bool = False) -> Generator[None, None, str]:
        if not self._groups:
            return text
        while self._changes:
            secrets, wanted = self._changes.popitem()
            change = self._redactor.add if wanted else self._redactor.discard
            for secret in secrets:
                for part in texts_to_hide(secret):
                    change(part)
                    yield
        return (yield from self._redactor.text_in_steps(text, cut=cut))


class WorkerLog:
    def __init__(
        self, runs: _Runs, write_stray: Callable[[LogLine], None], in_variables: _Secrets = ()
    ) -> None:
        """`in_variables` are the secrets in the worker's environment."""
        self.credential_secrets = _RecentSecrets(
            runs, lambda run: run.secrets, _REMEMBERED_CREDENTIALS
        )
        self.secret_inputs = _RecentSecrets(runs, lambda run: run.secret_inputs, _REMEMBERED_INPUTS)
        """These are hidden only in text that has no certain owner. A caller chooses them, so
        they must not garble another run's lines. The worker hides them in their own run's."""
        self.last_lines: deque[tuple[int, str]] = deque(maxlen=_LAST_LINES)
        """The end of standard error, for the report of a crash. Each has its writer's ticket."""
        self._runs = runs
        self._write_stray = write_stray
        self._unfinished = b""
        self._in_variables = in_variables
        if in_variables:
            self.credential_secrets.pinned[-1] = in_variables
            self.credential_secrets.add(in_variables)

    def note_resource(self, change: ResourceChanged) -> None:
        if change.secrets:
            self.credential_secrets.pinned[change.number] = change.secrets
            self.credential_secrets.add(change.secrets)
        elif change.stage is ResourceStage.ENDED:
            self.credential_secrets.pinned.pop(change.number, None)

    def redact(self, value: Any) -> Generator[None, None, Any]:
        """Returns a text, or plain data that holds texts, without any secret that is known."""
        yield
        if isinstance(value, str):
            value = yield from self.credential_secrets.redact(value)
            value = without_pieces(value, self.credential_secrets.newest())
            return (yield from self.secret_inputs.redact(value))
        if isinstance(value, dict):
            return dict((yield from self.redact(list(value.items()))))
        if not isinstance(value, list | tuple):
            return value
        items = []
        for item in value:
            items.append((yield from self.redact(item)))
        return items

    def failure(self, failure: Failure) -> Generator[None, None, Failure]:
        """Returns the failure without credentials. A block may have kept those of another run."""
        redact, violations = self.credential_secrets.redact, []
        for at, why in failure.violations:
            violations.append(((yield from redact(at)), (yield from redact(why))))
            yield
        clean = replace(
            failure,
            message=(yield from redact(failure.message)),
            exception_type=(yield from redact(failure.exception_type)),
            violations=violations,
            traceback=(yield from redact(failure.traceback)),
        )
        return publishable(clean, redactor_for(self._in_variables) if self._in_variables else None)

    def record(self, ticket: int, logged: Logged) -> Steps:
        redact, run, cut = self.credential_secrets.redact, self._runs.get(ticket), logged.cut
        text = yield from redact(logged.text, cut)
        # A thread or task that outlives its run may be working for any other.
        if logged.shared or run is None:
            text = yield from self.secret_inputs.redact(text, cut)
            text = without_pieces(text, self.credential_secrets.newest())
        elif run.secrets or self._in_variables:
            text = without_pieces(text, run.secrets + self._in_variables)
        text, source = bounded(text + " [...]" * cut, MAX_LOG_BYTES), logged.source
        if source in ("stderr", "raw"):
            self.last_lines.append((ticket, text))
        elif source != "stdout":
            source = bounded((yield from redact(source[:MAX_LINE], len(source) > MAX_LINE)), 256)
        line = LogLine(logged.level, text, logged.time, source)
        if run and not run.ended:
            run.listener.on_log(line)
        else:
            self._write_stray(line)

    def feed(self, data: bytes) -> Steps:
        """Takes what was written straight to descriptors 1 and 2. Empty data ends the last line."""
        *lines, rest = (self._unfinished + data).split(b"\n")
        if rest and not data:
            lines, rest = [rest], b""
        self._unfinished = rest[:MAX_LINE]
        now = time.time()
        for line in filter(None, lines):
            text, cut = line[:MAX_LINE].decode(errors="replace"), len(line) >= MAX_LINE
            yield from self.record(0, Logged(logging.WARNING, text, cut, now, "raw", True))
            yield
