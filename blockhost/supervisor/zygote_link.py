"""The front's end of the zygote. It needs no event loop, so commands can use it to find blocks."""

import contextlib
import itertools
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from blockhost._errors import ConfigError, UserError
from blockhost.ipc.control import CONTROL_BYTES, Action, Control, unpack_controls
from blockhost.process.exits import describe_exit
from blockhost.process.interpreter import OWN_INTERPRETER, Interpreter
from blockhost.process.table import process_state

# Start-up waits for the zygote, so it is started before anything slow is imported.
if TYPE_CHECKING:
    from concurrent.futures import Future

    from blockhost.ipc.messages import Discover
    from blockhost.model.catalog import Catalog

# Importing makes little garbage, so the collector stays off until the zygote is set up.
_BOOT = "import gc; gc.disable()\nfrom blockhost.worker.zygote import main\nmain({fd}, {preload!a})"

_open_pids: set[int] = set()
_launching = threading.Lock()


@contextlib.contextmanager
def open_zygotes() -> Iterator[set[int]]:
    """Yields the process ids of all zygotes. No thread starts another until the context ends."""
    with _launching:
        yield set(_open_pids)


class DiscoveryInterrupted(UserError):
    """The zygote or its child died, so another attempt may succeed."""


class ZygoteLink:
    """Starts the zygote at once, so that it warms up while the front imports gRPC."""

    def __init__(
        self,
        environment: Mapping[str, str],
        preload: Sequence[str],
        interpreter: Interpreter = OWN_INTERPRETER,
        patience: float | None = None,
    ) -> None:
        """`patience` is how many seconds a new zygote has for its first answer."""
        self.interpreter = interpreter
        self.patience = patience
        self._environment = interpreter.variables(environment)
        self._preload = preload
        self._numbers = itertools.count(1)
        self.launch()

    def launch(self) -> None:
        """Starts a zygote. Call this again only after `close`."""
        ours, theirs = socket.socketpair()
        with theirs, _launching, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            boot = _BOOT.format(fd=theirs.fileno(), preload=list(self._preload))
            self._process = subprocess.Popen(
                self.interpreter.command(boot),
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Ctrl-C is for the front, which lets the runs finish.
                start_new_session=True,
            )
            _open_pids.add(self._process.pid)
            on_failure.pop_all()
        ours.setblocking(False)  # A zygote that does not read must not block the front.
        self.control, self._unread = ours, b""

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_open(self) -> bool:
        return self.control.fileno() >= 0

    def ending(self, wait: float = 0) -> str:
        """Returns how the zygote ended, in words, or "" if it still runs after `wait` seconds."""
        try:
            return describe_exit(self._process.wait(wait))
        except subprocess.TimeoutExpired:
            return ""

    def resume(self) -> bool:
        """Lets the zygote go on if a signal has stopped it, and returns whether one had."""
        state = process_state(self.pid)
        if state is None or state.stopped:
            self._process.send_signal(signal.SIGCONT)
        return bool(state and state.stopped)

    def fork(self, action: Action, fds: Sequence[int]) -> int:
        """Asks for a child, and returns the number by which `reports` will name it.

        Raises OSError if the request cannot be sent now.
        """
        child = next(self._numbers)
        # A dead zygote shows as the end of `reports`.
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self.control, [Control(action, child).pack()], fds)
        return child

    def kill(self, child: int) -> None:
        with contextlib.suppress(OSError):
            self.control.sendall(Control(Action.KILL, child).pack())

    def reports(self) -> Iterator[Control]:
        """Reads the zygote's reports once `control` is readable. Raises EOFError if it has died."""
        try:
            data = self.control.recv(65536)
        except BlockingIOError:
            return iter(())
        except ConnectionError:
            data = b""
        if not data:
            raise EOFError
        data = self._unread + data
        whole = len(data) - len(data) % CONTROL_BYTES
        self._unread = data[whole:]
        return unpack_controls(data[:whole])

    def discover(
        self,
        paths: Sequence[str],
        timeout: float,
        previous: "Catalog | None" = None,
        skipped: Sequence[str] = (),
    ) -> "Future[Catalog]":
        """Runs discovery in a child of the zygote. A hanging import does not delay our exit."""
        from blockhost.ipc.messages import Discover
        from blockhost.process.background import in_background

        request = Discover(list(paths), timeout, previous, list(skipped))
        return in_background("discovery", lambda: self._discover(request))

    def _discover(self, request: "Discover") -> "Catalog":
        import pickle

        from blockhost.ipc import messages
        from blockhost.ipc.records import read_message, write_message

        ours, theirs = socket.socketpair()
        try:
            with ours, ours.makefile("rwb") as stream:
                with theirs:
                    self.fork(Action.FORK_DISCOVERY, [theirs.fileno()])
                write_message(stream, messages.Hello(messages.VERSION))
                ours.settimeout(self.patience)
                if problem := read_message(stream).problem:
                    raise UserError(problem)
                ours.settimeout(None)
                write_message(stream, request)
                answer: messages.Discovered | messages.DiscoveryFailed = read_message(stream)
        except TimeoutError:
            raise UserError(
                f"{self.interpreter.executable} did not answer within {self.patience:g} s; check "
                "the modules given to --preload, or raise --import-timeout"
            ) from None
        except (EOFError, OSError, pickle.UnpicklingError):
            raise DiscoveryInterrupted(
                "the process that loads blocks died before it had listed them",
                "see the lines above, and check the modules given to --preload",
            ) from None
        if isinstance(answer, messages.DiscoveryFailed):
            kind = ConfigError if answer.is_config_error else UserError
            raise kind(answer.message, answer.hint)
        return answer.catalog

    def abort(self) -> None:
        """Kills the zygote. Its children die with it."""
        self._process.kill()
        self.close()

    def close(self) -> None:
        """Ends the zygote and every child of it. Blocks briefly; a second call is harmless."""
        self.control.close()
        self.resume()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        _open_pids.discard(self._process.pid)
