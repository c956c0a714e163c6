"""The front's handle on the zygote."""

import contextlib
import itertools
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future

from blockhost._errors import UserError
from blockhost.ipc import protocol
from blockhost.ipc.protocol import CONTROL
from blockhost.model.catalog import Catalog

# The zygote gets the front's import path, so that both are the same installation.
_BOOT = """\
import sys
fd, preload, *sys.path[:] = sys.argv[1:]
del sys.argv[1:]
from blockhost.worker.zygote import main
main(int(fd), preload.split())
"""


class Forker:
    """Starts the zygote at once, so that it warms up while the front imports gRPC."""

    def __init__(self, environment: Mapping[str, str], preload: Sequence[str]) -> None:
        self._environment = environment
        self._preload = preload
        self._tokens = itertools.count(1)
        self._launch()

    def _launch(self) -> None:
        self.control, theirs = socket.socketpair()
        self._unread = b""
        with theirs:
            arguments = [str(theirs.fileno()), " ".join(self._preload), *sys.path]
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, *arguments],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Ctrl-C is for the front, which lets the runs finish.
                start_new_session=True,
            )

    def relaunch(self) -> None:
        self.close()
        self._launch()

    def fork(self, what: int, fds: Sequence[int]) -> int:
        """Asks for a child, and returns the token by which `reports` will name it."""
        token = next(self._tokens)
        # A dead zygote shows as the end of `reports`.
        with contextlib.suppress(OSError):
            socket.send_fds(self.control, [CONTROL.pack(what, token, 0)], fds)
        return token

    def kill(self, token: int) -> None:
        with contextlib.suppress(OSError):
            self.control.sendall(CONTROL.pack(protocol.KILL, token, 0))

    def reports(self) -> Iterator[tuple[int, int, int]]:
        """Call when `control` is readable. Raises EOFError if the zygote has died."""
        try:
            data = self.control.recv(65536)
        except ConnectionError:
            data = b""
        if not data:
            raise EOFError
        data = self._unread + data
        whole = len(data) - len(data) % CONTROL.size
        self._unread = data[whole:]
        return CONTROL.iter_unpack(data[:whole])

    def discover(
        self, paths: Sequence[str], timeout: float, previous: Catalog | None = None
    ) -> Future[Catalog]:
        """Runs discovery in a child of the zygote. A hanging import does not delay our exit."""
        found: Future[Catalog] = Future()
        found.set_running_or_notify_cancel()

        def wait() -> None:
            try:
                found.set_result(self._discover(paths, timeout, previous))
            except Exception as error:
                found.set_exception(error)

        threading.Thread(target=wait, name="discovery", daemon=True).start()
        return found

    def _discover(self, paths: Sequence[str], timeout: float, previous: Catalog | None) -> Catalog:
        ours, theirs = socket.socketpair()
        with theirs:
            self.fork(protocol.FORK_DISCOVERY, [theirs.fileno()])
        try:
            with ours, ours.makefile("rwb") as stream:
                pickle.dump((list(paths), timeout, previous), stream)
                stream.flush()
                result: Catalog | UserError = pickle.load(stream)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise UserError(
                "the process that loads blocks died before it had listed them",
                "see the lines above, and check the modules given to --preload",
            ) from None
        if isinstance(result, UserError):
            raise result
        return result

    def close(self) -> None:
        """Ends the zygote and every child of it. Blocks briefly; a second call is harmless."""
        self.control.close()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
