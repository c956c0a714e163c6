"""Sends a worker's records to the front."""

import contextlib
import os
import threading
from collections import deque
from select import PIPE_BUF

from blockhost.ipc.messages import Message, encode
from blockhost.ipc.records import HEADER
from blockhost.sdk.host_work import host_work


class Uplink:
    """Writes each record at once, so that it is delivered even if the block then hangs or
    crashes. A write blocks while the front is behind with this worker's text."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        # Blocks print from threads, and a signal handler or a finaliser may print inside a write.
        self._lock = threading.RLock()
        self._writing = False
        self._deferred: deque[bytes] = deque()

    def send(self, message: Message, ticket: int = 0) -> None:
        payload = encode(message)
        self.send_record(HEADER.pack(ticket, message.kind, len(payload)) + payload)

    def send_record(self, record: bytes) -> None:
        self._lock.acquire()  # `with` would cost a tenth of a small value.
        try:
            if self._writing:
                self._deferred.append(record)
            elif len(record) <= PIPE_BUF:  # The kernel writes these whole or not at all.
                os.write(self._fd, record)
            else:
                self._write(record)
        finally:
            self._lock.release()

    def send_large(self, kind: int, ticket: int, head: bytes, body: memoryview) -> None:
        with self._lock:
            self._write(HEADER.pack(ticket, kind, len(head) + len(body)) + head, body)

    def _write(self, *parts: bytes | memoryview) -> None:
        """Writes one record. Whatever is sent from within that follows it."""
        self._writing = True
        try:
            with host_work():
                for part in parts:
                    data = memoryview(part)
                    while data:
                        data = data[os.write(self._fd, data) :]
        except BaseException:
            # The front would take all later records for the rest of this one.
            with contextlib.suppress(OSError):
                os.write(2, b"an exception, as from a signal handler, cut a frame short\n")
            os._exit(1)
        self._writing = False
        while self._deferred:
            self.send_record(self._deferred.popleft())
