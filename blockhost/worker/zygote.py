"""The process that workers are forked from.

Forking a process that has started gRPC aborts the child, and starting Python afresh takes half
a second. So this process loads blockhost and pydantic once, imports no block and forks on
request. It reports each child's exit, and kills what a dead child leaves behind.
"""

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
from collections.abc import Sequence
from typing import NoReturn

from blockhost._errors import ConfigError, UserError
from blockhost.ipc import messages
from blockhost.ipc.control import CONTROL_BYTES, Action, Control, WorkerFds, unpack_controls
from blockhost.ipc.records import read_message, write_message
from blockhost.process import allocator, forking, table
from blockhost.worker import assumed_imports, pydantic_plugins

# What every worker needs. Loaded here, it is loaded once and its memory is shared.
_WARM = (
    "blockhost.discovery.discover",
    "blockhost.discovery.lookup",
    "blockhost.discovery.probe",
    "blockhost.worker.main",
)
_IGNORED_SIGNALS = (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM)


def main(control_fd: int, preload: Sequence[str]) -> NoReturn:
    # Until the control socket is being watched, only the kernel notices a dead front.
    forking.die_with_parent()
    _warm_up()
    problem = _preload(preload)
    _prepare_to_share_memory()
    gc.enable()
    forking.outlive_parent()
    forking.adopt_orphans()
    _Zygote(socket.socket(fileno=control_fd), problem).serve()


def _warm_up() -> None:
    pydantic_plugins.skip_search_if_none()
    for module in _WARM:
        importlib.import_module(module)
    from blockhost.worker.rehearsal import rehearse

    rehearse()
    assumed_imports.install()


def _prepare_to_share_memory() -> None:
    # A collection in a child would otherwise touch, and so copy, every shared page.
    gc.freeze()
    # Each entry that a child replaced in this cache would release a name, and so copy its page.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    allocator.return_freed_memory()


def _preload(modules: Sequence[str]) -> ConfigError | None:
    for module in modules:
        try:
            importlib.import_module(module)
        except BaseException as error:
            return ConfigError(
                f'--preload could not import "{module}": {type(error).__name__}: {error}',
                "install it beside blockhost, or put its folder on PYTHONPATH",
            )
    return None


class _Zygote:
    def __init__(self, control: socket.socket, problem: ConfigError | None) -> None:
        self._control = control
        self._problem = problem
        self._children: dict[int, int] = {}
        """The number by which the front knows each child, by process id."""
        self._wakeup, self._wakeup_writer = os.pipe()
        os.set_blocking(self._wakeup_writer, False)
        signal.set_wakeup_fd(self._wakeup_writer, warn_on_full_buffer=False)
        # The front decides when to stop; closing the control socket is its only signal.
        for number in _IGNORED_SIGNALS:
            signal.signal(number, lambda *_: None)

    def serve(self) -> NoReturn:
        with contextlib.suppress(ConnectionError, EOFError):
            while True:
                ready, _, _ = select.select([self._control.fileno(), self._wakeup], [], [])
                if self._wakeup in ready:
                    os.read(self._wakeup, 4096)
                    self._reap()
                if self._control.fileno() in ready:
                    self._obey()
        for pid in self._children:
            table.kill_group(pid)
        self._children.clear()
        self._kill_strays()
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
                self._kill_strays()
        os._exit(0)

    def _obey(self) -> None:
        data, fds, _, _ = socket.recv_fds(self._control, CONTROL_BYTES, len(WorkerFds._fields))
        if not data:
            raise EOFError
        ((action, number, _),) = unpack_controls(data)
        if action == Action.KILL:
            for pid in [pid for pid, known in self._children.items() if known == number]:
                table.kill_group(pid)
            return
        self._fork(action, number, fds)
        for fd in fds:
            os.close(fd)

    def _fork(self, action: int, number: int, fds: list[int]) -> None:
        try:
            pid = forking.fork_detached(lambda: self._become_child(action, fds), _IGNORED_SIGNALS)
        except OSError as error:
            os.write(fds[0], f"cannot fork: {error}\n".encode())
            self._control.sendall(Control(Action.EXITED, number, 1).pack())
            return
        self._children[pid] = number
        self._control.sendall(Control(Action.FORKED, number, pid).pack())

    def _become_child(self, action: int, fds: list[int]) -> None:
        self._control.close()
        os.close(self._wakeup)
        os.close(self._wakeup_writer)
        try:
            for fd in fds:
                os.set_inheritable(fd, False)
            if action == Action.FORK_WORKER:
                from blockhost.worker.main import serve

                serve(WorkerFds(*fds))
            else:
                self._discover(fds[0])
        except MemoryError:
            os._exit(messages.EXIT_OUT_OF_MEMORY)

    def _discover(self, fd: int) -> None:
        with socket.socket(fileno=fd) as peer, peer.makefile("rwb") as stream:
            problem = messages.version_problem(read_message(stream))
            write_message(stream, messages.Ready(problem))
            if not problem:
                write_message(stream, self._answer(read_message(stream)))

    def _answer(self, request: messages.Discover) -> messages.Message:
        from blockhost.discovery.discover import discover

        try:
            if self._problem:
                raise self._problem
            timeout, previous = request.import_timeout, request.previous
            catalog = discover(
                request.paths, import_timeout=timeout, previous=previous, skipped=request.skipped
            )
        except UserError as error:
            is_config_error = isinstance(error, ConfigError)
            return messages.DiscoveryFailed(error.message, error.hint, is_config_error)
        return messages.Discovered(catalog)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = child
                if (number := self._children.pop(pid, None)) is not None:
                    with contextlib.suppress(OSError):
                        os.killpg(pid, signal.SIGKILL)
                    self._kill_strays()
                    code = os.waitstatus_to_exitcode(status)
                    self._control.sendall(Control(Action.EXITED, number, code).pack())

    def _kill_strays(self) -> None:
        """Kills the orphans that had left their worker's process group."""
        me = os.getpid()
        table.kill_trees(
            process.pid
            for process in table.processes()
            if process.parent == me
            and process.pid not in self._children
            and process.session not in self._children
        )
