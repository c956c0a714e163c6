"""`blockhost serve` as a child process."""

import json
import os
import selectors
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import IO, Any, Self

from blockhost.client._errors import StartError


class Host:
    """A child host that is ready. It exits with this process, however this process ends."""

    def __init__(self, process: "subprocess.Popen[bytes]", addresses: Sequence[str]) -> None:
        self._process = process
        self.pid = process.pid
        self.addresses = tuple(addresses)
        self.address = addresses[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self, timeout: float = 60) -> None:
        """Lets the host drain, and kills it after `timeout` seconds. A second call is harmless."""
        _stop(self._process, timeout)


def start_host(
    *args: str | os.PathLike[str],
    command: Sequence[str] | None = None,
    env: Mapping[str, str] | None = None,
    stderr: IO[Any] | int | None = None,
    timeout: float = 120,
) -> Host:
    """Starts `blockhost serve ARGS` and waits until it is ready.

    It listens on a free loopback port unless `args` has `--listen`. `command` names another
    installation, such as `["/opt/blocks/bin/blockhost"]`. `env` adds to this process's variables.
    The host logs to `stderr`, by default to that of this process.
    """
    words = [os.fspath(arg) for arg in args]
    if not any(word.partition("=")[0] == "--listen" for word in words):
        words = ["--listen", "127.0.0.1:0", *words]
    # With -P, a file in the working directory cannot hide a module that the host imports.
    program = command or [sys.executable, "-P", "-m", "blockhost"]
    try:
        # The kernel closes the pipe on standard input when this process dies, and the host exits.
        process = subprocess.Popen(
            [*program, "serve", "--exit-with-stdin", *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env={**os.environ, **(env or {})},
        )
    except OSError as error:
        raise StartError(f"cannot start {program[0]}: {error.strerror}") from None
    try:
        return Host(process, _addresses(_ready_line(process, timeout)))
    except BaseException:
        _stop(process, timeout=2)
        raise


def _ready_line(process: "subprocess.Popen[bytes]", timeout: float) -> bytes:
    assert process.stdout is not None
    end = time.monotonic() + timeout
    line = b""
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while b"\n" not in line:
            if not selector.select(end - time.monotonic()):
                raise StartError(f"the host was not ready after {timeout:g} seconds")
            if not (more := os.read(process.stdout.fileno(), 4096)):
                raise StartError(
                    f"the host exited with status {_wait(process, 5)} before it was ready;"
                    " it wrote the cause to standard error"
                )
            line += more
    return line.partition(b"\n")[0]


def _addresses(line: bytes) -> list[str]:
    try:
        ready = json.loads(line)
    except ValueError:
        ready = None
    if not (isinstance(ready, dict) and ready.get("ready") and ready.get("listen")):
        raise StartError(f"expected the host's ready line, but it printed {line[:200]!r}")
    return list(ready["listen"])


def _stop(process: "subprocess.Popen[bytes]", timeout: float) -> None:
    # Send a signal. Closing standard input is not enough, because a forked copy of this process
    # would keep the pipe open.
    process.terminate()
    _wait(process, timeout)
    for pipe in (process.stdin, process.stdout):
        if pipe:
            pipe.close()


def _wait(process: "subprocess.Popen[bytes]", timeout: float) -> int:
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()
