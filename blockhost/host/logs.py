"""The host's log: JSON lines on standard error, or readable ones on a terminal.

A thread does the writing, because a parent that does not read its child's standard error would
otherwise freeze the host. Lines about runs bypass the logging module, which would add a tenth to
the cost of a tiny run.
"""

import atexit
import contextlib
import logging
import os
import select
import threading
import time
from collections import deque
from datetime import UTC, datetime
from typing import Any

import msgspec

from blockhost.model.outcome import bounded

_MAX_PENDING_BYTES = 16 * 2**20
_GATHER_SECONDS = 0.02
_RESTART_SECONDS = 1.0
_COLOURS = {"debug": 2, "info": 36, "warning": 33, "error": 31}
# Control characters from a block or a caller could forge lines or drive the terminal.
_ESCAPES = {n: f"\\x{n:02x}" for n in (*range(32), *range(127, 160)) if n != 9} | {10: "\n    "}


def level_name(level: int) -> str:
    if level < logging.WARNING:
        return "debug" if level < logging.INFO else "info"
    return "warning" if level < logging.ERROR else "error"


class Log(logging.Handler):
    def __init__(self, level: int, log_format: str) -> None:
        super().__init__(level)
        terminal = os.isatty(2)
        self._readable = log_format == "text" or (log_format == "auto" and terminal)
        self._coloured = terminal and not os.environ.get("NO_COLOR")
        self._json = msgspec.json.Encoder(enc_hook=str).encode
        self._pending: deque[bytes] = deque()
        self._queued = self._written = self._dropped = 0
        self._wake = threading.Event()
        threading.Thread(target=self._write_forever, name="log", daemon=True).start()

    def install(self) -> None:
        """Sends everything that this process logs through this handler."""
        logging.root.handlers = [self]
        logging.root.setLevel(max(self.level, logging.WARNING))
        logging.getLogger("blockhost").setLevel(self.level)
        logging.getLogger("grpc._cython.cygrpc").addFilter(_is_worth_logging)
        atexit.register(self.flush)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.write(record.levelno, bounded(self.format(record), 16384), {"logger": record.name})
        except Exception:  # This is often called to report another fault, and must not add one.
            self._dropped += 1

    def write(self, level: int, message: str, fields: dict[str, Any]) -> None:
        """Queues a line of any level. Callers check `self.level` before they build the fields."""
        if self._queued - self._written > _MAX_PENDING_BYTES:
            self._dropped += 1
            return
        name = level_name(level)
        if self._readable:
            line = self._readable_line(name, message, fields)
        else:
            line = self._json(
                {"time": datetime.now(UTC), "level": name, "message": message, **fields}
            )
        self._pending.append(line)
        self._queued += len(line)
        if not self._wake.is_set():
            self._wake.set()

    def flush(self) -> None:
        deadline = time.monotonic() + 1
        while (self._pending or self._written < self._queued) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _readable_line(self, level: str, message: str, fields: dict[str, Any]) -> bytes:
        label = f"{level:<7}"
        if self._coloured:
            label = f"\x1b[{_COLOURS[level]}m{label}\x1b[0m"
        shown = {k: v for k, v in fields.items() if k not in ("logger", "traceback") and v != ""}
        text = " ".join([message, *(f"{name}={value}" for name, value in shown.items())])
        if trace := fields.get("traceback"):
            text += "\n" + trace.rstrip()
        return f"{time.strftime('%H:%M:%S')} {label} {text.translate(_ESCAPES)}".encode()

    def _write_forever(self) -> None:
        while True:
            self._wake.wait()
            time.sleep(_GATHER_SECONDS)
            self._wake.clear()
            try:
                self._write_pending()
            except Exception:
                time.sleep(_RESTART_SECONDS)
                with contextlib.suppress(Exception):
                    logging.getLogger("blockhost").exception("some lines of the log were lost")

    def _write_pending(self) -> None:
        lines = [self._pending.popleft() for _ in range(len(self._pending))]
        try:
            with contextlib.suppress(OSError):
                _write_all(memoryview(b"\n".join([*lines, b""])))
        finally:
            self._written += sum(map(len, lines))
        if self._dropped:
            count, self._dropped = self._dropped, 0
            self.write(logging.ERROR, "standard error was not read in time", {"dropped": count})


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Rejects the traceback that grpc.aio logs when a caller leaves in mid-response."""
    return not str(record.msg).startswith("ExecuteBatchError raised in core")


def _write_all(data: memoryview) -> None:
    while data:
        try:
            data = data[os.write(2, data) :]
        except BlockingIOError:  # A parent may hand over a non-blocking pipe.
            select.select([], [2], [])
