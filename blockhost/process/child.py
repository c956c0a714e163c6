"""A forked child that runs code which may do anything, and leaves nothing behind."""

import faulthandler
import fcntl
import os
import pickle
import resource
import select
import selectors
import signal
import struct
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from blockhost.process.exits import dump_stack_on_crash
from blockhost.process.forking import fork_detached
from blockhost.process.table import kill_group

_LENGTH = struct.Struct("!I")
_KEPT_BYTES = 1 << 18
# The end of a pipe proves nothing, since a grandchild can hold it open. So the pid is polled.
_POLL_SECONDS = 0.05
_DUMP_SECONDS = 2.0

Work = Callable[[Callable[[Any], None]], None]


class Child:
    """Runs `work(send)` in a new process with no terminal and an empty standard input."""

    def __init__(self, work: Work) -> None:
        pipes = [os.pipe() for _ in range(3)]
        handled = [each for each in signal.valid_signals() if callable(signal.getsignal(each))]
        self._pid = fork_detached(partial(_run, work, pipes), reset_signals=handled)
        self._messages, self._output, self._stacks = buffers = [bytearray() for _ in pipes]
        self._selector = selectors.DefaultSelector()
        for (reader, writer), buffer in zip(pipes, buffers, strict=True):
            os.close(writer)
            self._selector.register(reader, selectors.EVENT_READ, buffer)
        self.exit_code: int | None = None
        """Once it has ended: its status, or minus the signal that ended it."""

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *exception: object) -> None:
        self._kill()
        for reader in list(self._selector.get_map()):
            os.close(reader)  # type: ignore[arg-type]
        self._selector.close()

    @property
    def output(self) -> str:
        """The end of what it wrote to standard output and standard error."""
        return self._output.decode(errors="replace")

    @property
    def stacks(self) -> str:
        """Where its threads were when it died, in the form of `faulthandler`."""
        return self._stacks.decode(errors="replace")

    def receive(self, deadline: float) -> Any | None:
        """Returns the next message, or None once the child has ended or the deadline has passed."""
        while True:
            if (message := self._take()) is not None or self.exit_code is not None:
                return message
            remaining = deadline - time.monotonic()
            self._read(min(max(remaining, 0), _POLL_SECONDS))
            if (message := self._take()) is not None:
                return message
            if not self._poll() and remaining <= 0:
                return None

    def abort(self) -> None:
        """Ends a child that hangs, in a way that fills `stacks`."""
        for number in (signal.SIGABRT, signal.SIGCONT):
            os.kill(self._pid, number)
        deadline = time.monotonic() + _DUMP_SECONDS
        while not self._poll() and time.monotonic() < deadline:
            self._read(_POLL_SECONDS)
        self._kill()

    def _take(self) -> Any | None:
        if len(self._messages) < _LENGTH.size:
            return None
        end = _LENGTH.size + _LENGTH.unpack_from(self._messages)[0]
        if len(self._messages) < end:
            return None
        message = pickle.loads(self._messages[_LENGTH.size : end])
        del self._messages[:end]
        return message

    def _read(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            data = os.read(key.fd, 1 << 20)
            key.data.extend(data)
            if key.data is not self._messages:
                del key.data[:-_KEPT_BYTES]
            if not data:
                self._selector.unregister(key.fd)
                os.close(key.fd)

    def _poll(self, options: int = os.WNOHANG) -> bool:
        if self.exit_code is None:
            try:
                pid, status = os.waitpid(self._pid, options)
            except ChildProcessError:  # The caller ignores SIGCHLD, so the status is lost.
                pid, status = self._pid, 0
            if pid:
                self.exit_code = os.waitstatus_to_exitcode(status)
                self._read(0)
        return self.exit_code is not None

    def _kill(self) -> None:
        if self.exit_code is None:
            kill_group(self._pid)
        else:
            # The pid may be another process's by now. The group lasts while it has a member.
            with suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        self._poll(0)


def wait_for_any(children: Sequence[Child]) -> None:
    """Waits until one of the children has written something, but no more than a moment."""
    poll = select.poll()
    for child in children:
        for reader in child._selector.get_map():
            poll.register(reader, select.POLLIN)
    poll.poll(_POLL_SECONDS * 1000)


def _run(work: Work, pipes: list[tuple[int, int]]) -> None:
    leave, pid = os._exit, os.getpid()
    for reader, _ in pipes:
        os.close(reader)
    # If the parent's standard streams are closed, the pipes may have got their numbers.
    messages, output, stacks = (
        fcntl.fcntl(writer, fcntl.F_DUPFD_CLOEXEC, 3) for _, writer in pipes
    )

    def send(message: Any) -> None:
        if os.getpid() != pid:  # A file forked, and the copy has come back here.
            leave(0)
        body = pickle.dumps(message)
        data = memoryview(_LENGTH.pack(len(body)) + body)
        while data:
            data = data[os.write(messages, data) :]

    def traced_exit(status: int) -> NoReturn:
        if os.getpid() == pid:
            faulthandler.dump_traceback(stacks)
        leave(status)

    _redirect_standard_streams(output)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    dump_stack_on_crash(stacks, all_threads=True)
    os._exit = traced_exit
    work(send)


def _redirect_standard_streams(output: int) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout, sys.stderr = (
        open(number, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        for number in (1, 2)
    )
