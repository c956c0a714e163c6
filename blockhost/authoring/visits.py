"""Applies an action to each block in a child process, where a hang or crash affects no other.

The blocks take turns in one child, as they do in a worker, so that a vendor's library is imported
once. A new child takes over when one has died, or a block has left something running in it.
"""

import asyncio
import os
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from blockhost.authoring.leftovers import settles, streams_closed
from blockhost.model.catalog import BlockDescription, Catalog
from blockhost.process.child import Child
from blockhost.process.exits import describe_exit

if TYPE_CHECKING:
    from blockhost.sdk.block import Block

T = TypeVar("T")
Action = Callable[["Block", BlockDescription], Awaitable[T]]

# An action that can be cancelled ends itself on time. Otherwise its process is killed this much
# later.
_GRACE_SECONDS = 1.0
# The time that the child has for its own start, before it loads any block.
_START_SECONDS = 60.0
_KEPT_OUTPUT = 4000
_LOADED = "loaded"


@dataclass(frozen=True)
class Visit(Generic[T]):
    """The outcome of the action for one block."""

    block: BlockDescription
    result: T | None
    fault: str
    """Why there is no result."""
    seconds: float
    output: str
    """The end of what the block printed."""


@dataclass(frozen=True)
class _Report:
    result: Any
    fault: str
    is_last: bool


def visit(
    catalog: Catalog,
    blocks: Sequence[BlockDescription],
    action: Action[T],
    timeout: float,
    import_timeout: float,
) -> Iterator[Visit[T]]:
    """Applies the action to each block, and yields the outcomes. Results must be picklable.

    This forks, so call it from a process that has not loaded grpc.
    """
    pending = deque(blocks)
    while pending:
        with Child(partial(_work, catalog, list(pending), action)) as child:
            for turn, block in enumerate(list(pending)):
                began = time.monotonic()
                report = child.receive(began + import_timeout + _START_SECONDS)
                if report == _LOADED:
                    began = time.monotonic()
                    report = child.receive(began + timeout + _GRACE_SECONDS)
                seconds = time.monotonic() - began
                if report is None:
                    # An earlier block may have set an alarm. This one is blamed only if the
                    # next child, in which it comes first, dies too.
                    if turn and child.exit_code is not None:
                        break
                    report = _Report(None, _why_lost(child, catalog, timeout), is_last=True)
                pending.popleft()
                yield Visit(block, report.result, report.fault, seconds, _output(child, turn))
                if report.is_last:
                    break


def _why_lost(child: Child, catalog: Catalog, timeout: float) -> str:
    if (code := child.exit_code) is None:
        child.abort()
        cause = f"TIMEOUT: timed out after {timeout:g} s"
    else:
        cause = f"WORKER_LOST: its process {describe_exit(code)}"
    paths = {ascii(source.path)[1:-1]: source.path for source in catalog.sources.values()}
    for file, line in re.findall(r'File "(.*)", line (\d+)', child.stacks):
        if file in paths:
            return f"{cause}, at {paths[file]}:{line}"
    return cause


def _marker(turn: int) -> str:
    return f"\0turn {turn}\0"


def _output(child: Child, turn: int) -> str:
    text = child.output.partition(_marker(turn + 1))[0].rpartition(_marker(turn))[2].strip()
    return text if len(text) <= _KEPT_OUTPUT else f"... {text[-_KEPT_OUTPUT:]}"


def _work(
    catalog: Catalog,
    blocks: list[BlockDescription],
    action: Action[Any],
    send: Callable[[Any], None],
) -> None:
    from blockhost.authoring.kept_resources import KeptResources
    from blockhost.discovery import importer

    importer.install(catalog.roots, catalog.sources)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    resources = KeptResources(loop)
    for turn, block in enumerate(blocks):
        os.write(1, _marker(turn).encode())
        result, fault, threads = None, "", threading.enumerate()
        try:
            cls = importer.load_class(block.module, block.name)
            threads = threading.enumerate()
            send(_LOADED)
            with _surroundings_kept():
                result = loop.run_until_complete(_build_and_run(cls, block, action))
        except BaseException as error:
            fault = f"{type(error).__name__}: {error}"
        goes_on = not fault and block is not blocks[-1] and not streams_closed()
        if not (is_clean := goes_on and resources.account_for_all(threads)):
            resources.close()
            is_clean = not fault and settles(loop, threads)
        send(_Report(result, fault, is_last=not is_clean))
        if not is_clean:
            return


async def _build_and_run(cls: "type[Block]", block: BlockDescription, action: Action[T]) -> T:
    return await action(cls(), block)


@contextmanager
def _surroundings_kept() -> Iterator[None]:
    """Restores the working directory, the environment and the standard streams afterwards."""
    folder, environment, streams = os.getcwd(), dict(os.environ), (sys.stdout, sys.stderr)
    yield
    sys.stdout, sys.stderr = streams
    for stream in streams:
        with suppress(ValueError, OSError):
            stream.flush()
    os.chdir(folder)
    if os.environ != environment:
        os.environ.clear()
        os.environ.update(environment)
