"""Turns a block's prints and logging into log records that carry their run's ticket.

Text goes to the front by the line, so that a secret printed in two writes is whole when the
front redacts it.
"""

import io
import logging
import os
import threading
import time
from typing import Any

from blockhost.ipc.messages import MAX_LINE, Logged
from blockhost.worker import standard_streams
from blockhost.worker.attribution import Owner, current, in_own_thread
from blockhost.worker.log_routing import LogRouting
from blockhost.worker.standard_streams import SharedText
from blockhost.worker.uplink import Uplink


def _send(uplink: Uplink, owner: Owner | None, level: int, text: str, cut: bool, name: str) -> None:
    if owner and owner.redactor:
        text = owner.redactor.message(text, cut=cut)
    line = Logged(
        level,
        text[:MAX_LINE],
        cut or len(text) > MAX_LINE,
        time.time(),
        name,
        in_own_thread(),
    )
    uplink.send(line, owner.ticket if owner else 0)


class _Lines(io.RawIOBase):
    """The raw stream under `sys.stdout` or `sys.stderr`. It keeps each run's lines apart."""

    def __init__(self, uplink: Uplink, fd: int, name: str, level: int) -> None:
        self._uplink, self._fd, self.name, self._level = uplink, fd, name, level
        self._lock = threading.RLock()
        self.unfinished: dict[Owner | None, bytes] = {}
        self.released = False

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._fd

    def close(self) -> None:
        """Other runs share this stream, so no block may close it."""

    def write(self, data: Any) -> int:
        if self.released:
            return os.write(self._fd, data)
        owner = current.get()
        with self._lock:
            *lines, rest = (self.unfinished.pop(owner, b"") + data).split(b"\n")
            if rest:
                self.unfinished[owner] = rest[:MAX_LINE]
        for line in lines:
            self._send(owner, line)
        return len(data)

    def finish(self, owner: Owner) -> None:
        if rest := self.unfinished.pop(owner, b""):
            self._send(owner, rest)

    def _send(self, owner: Owner | None, line: bytes) -> None:
        text = line[:MAX_LINE].decode(errors="replace").removesuffix("\r")
        _send(self._uplink, owner, self._level, text, len(line) >= MAX_LINE, self.name)


class _Handler(logging.Handler):
    def __init__(self, uplink: Uplink) -> None:
        super().__init__()
        self._uplink = uplink

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except Exception as error:
            text = f"{record.msg!r} could not be formatted: {error}"
        _send(self._uplink, current.get(), int(record.levelno), text, False, str(record.name))


class Capture:
    def __init__(self, uplink: Uplink, host_level: int) -> None:
        self._stdout = _Lines(uplink, 1, "stdout", logging.INFO)
        self._stderr = _Lines(uplink, 2, "stderr", logging.WARNING)
        standard_streams.install(SharedText(self._stdout), SharedText(self._stderr))
        self._routing = LogRouting(_Handler(uplink), host_level)
        self.listen = self._routing.listen

    def finish(self, owner: Owner) -> None:
        """Sends what the run printed without a final line break."""
        if self._stdout.unfinished or self._stderr.unfinished:
            self._stdout.finish(owner)
            self._stderr.finish(owner)

    def release(self) -> None:
        """Stops capturing in a forked process, which must not write to the worker's pipe."""
        self._stdout.released = self._stderr.released = True  # Log handlers keep hold of them.
        standard_streams.uninstall()
        self._routing.uninstall()
