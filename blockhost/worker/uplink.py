"""A worker's way to the front."""

import marshal
import os
import threading
from typing import Any

from blockhost.worker.protocol import HEADER


class Uplink:
    """Writes each record at once, so that it is delivered even if the block then hangs or
    crashes. The front always reads, so a write blocks only briefly."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        # Blocks print from threads, and a finaliser may print inside a write.
        self._lock = threading.RLock()

    def send(self, kind: int, job: int, payload: bytes) -> None:
        self.send_record(HEADER.pack(job, kind, len(payload)) + payload)

    def send_record(self, record: bytes) -> None:
        self._lock.acquire()  # `with` would cost a tenth of a small value.
        try:
            written = os.write(self._fd, record)
            if written < len(record):
                self._write(memoryview(record)[written:])
        finally:
            self._lock.release()

    def send_data(self, kind: int, job: int, data: Any) -> None:
        self.send(kind, job, marshal.dumps(data))

    def send_large(self, kind: int, job: int, head: bytes, body: memoryview) -> None:
        with self._lock:
            self._write(memoryview(HEADER.pack(job, kind, len(head) + len(body)) + head))
            self._write(body)

    def _write(self, data: memoryview) -> None:
        while data:
            data = data[os.write(self._fd, data) :]
