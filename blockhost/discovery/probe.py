"""Runs in discovery's disposable child: imports the files and describes their blocks."""

import asyncio
import gc
import inspect
import os
import re
import threading
import time
from abc import ABC
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import TracebackType

from msgspec.structs import replace

from blockhost.discovery import importer
from blockhost.discovery.classes import BlockClass, block_classes
from blockhost.discovery.describe import describe
from blockhost.discovery.effects import EffectWatch
from blockhost.discovery.explain import explain
from blockhost.discovery.import_cycles import is_import_cycle
from blockhost.discovery.reports import Enter, Findings, Leave, Report
from blockhost.model.catalog import Source
from blockhost.model.module_names import is_init, module_of
from blockhost.model.text import printable
from blockhost.sdk.resources.live import live
from blockhost.sdk.resources.surroundings import WhileLoading

# A module that took this long to fail is not executed again for each of its importers.
_SLOW_FAILURE_SECONDS = 0.5
_CLASS_STATEMENT = re.compile(rb"(\s*)class\s+([^\s:(\[]+)")


def probe(
    roots: list[str],
    sources: dict[str, Source],
    keys: Iterable[str],
    send: Callable[[Report], None],
) -> None:
    """Examines the modules in `keys`, and sends the findings of each to the parent."""
    # Importing makes many objects and little garbage, so frequent collections only cost time.
    gc.set_threshold(100_000)
    live.surroundings = WhileLoading()
    prober = Prober(sources, send)
    importer.install(roots, sources, prober.executing)
    loop = asyncio.new_event_loop()
    watch = EffectWatch()
    for key in keys:
        started = time.monotonic()
        # A module may ask for the event loop as it loads. A worker has one ready, and Python makes
        # none from 3.14 on, or once an earlier module has called `asyncio.run`.
        loop = asyncio.new_event_loop() if loop.is_closed() else loop
        asyncio.set_event_loop(loop)
        with prober.step(key), _same_folder():
            findings = prober.examine(key)
        findings.left_threads = threading.active_count() > 1
        findings.effects = watch.after_file(time.monotonic() - started)
        send(findings)


@contextmanager
def _same_folder() -> Iterator[None]:
    """Restores the working directory, which a block file may change."""
    before = None
    with suppress(OSError):
        before = os.getcwd()
    yield
    if before:
        with suppress(OSError):
            os.chdir(before)


class Prober:
    """Examines the installed sources in this process, and reports each step to `send`."""

    def __init__(self, sources: dict[str, Source], send: Callable[[Report], None]) -> None:
        self._sources = sources
        self._paths = {source.path for source in sources.values()}
        self._send = send
        self._thread = threading.get_ident()
        self._slow_failures: dict[str, tuple[BaseException, TracebackType | None]] = {}

    @contextmanager
    def step(self, key: str, block: str = "") -> Iterator[None]:
        """Tells the parent which module or block is executing, in case it hangs or crashes."""
        if threading.get_ident() != self._thread:
            yield
            return
        self._send(Enter(key, block))
        try:
            yield
        finally:
            self._send(Leave())

    @contextmanager
    def executing(self, key: str) -> Iterator[None]:
        """Surrounds the execution of a module. A module that failed slowly fails again at once."""
        if key in self._slow_failures:
            error, trace = self._slow_failures[key]
            raise error.with_traceback(trace)
        started = time.monotonic()
        try:
            with self.step(key):
                yield
        except BaseException as error:
            if time.monotonic() - started > _SLOW_FAILURE_SECONDS and not is_import_cycle(error):
                self._slow_failures[key] = error, error.__traceback__
            raise

    def examine(self, key: str) -> Findings:
        """Imports one module and describes its blocks."""
        source = self._sources[key]
        findings = Findings(key)
        try:
            classes = block_classes(importer.load_module(key))
        except BaseException as error:
            failure = explain(error, source.path, self._paths)
            note = "; the other files are loaded without this one" if is_init(key) else ""
            findings.failures.append(replace(failure, message=failure.message + note))
            findings.cannot_import = isinstance(error, ImportError | SyntaxError)
            return findings
        lines = _class_lines(source.text)
        for name, cls in classes.items():
            findings.bases.update((base.__module__, base.__name__) for base in cls.__mro__[1:])
            if name in source.failed_blocks or (is_init(key) and self._in_other_init(key, name)):
                continue
            line = lines.get(name, 0)
            try:
                with self.step(key, name):
                    block = describe(cls, module_of(key), printable(source.path), line)
                findings.blocks.append(block)
            except BaseException as error:
                if not _looks_like_base(cls):
                    findings.failures.append(explain(error, source.path, self._paths, name, line))
        return findings

    def _in_other_init(self, key: str, name: str) -> bool:
        """Returns whether the class belongs to another top-level `__init__.py`.

        All of those files share one namespace, so each of them seems to hold the class.
        """
        inits = [other for other in self._sources if is_init(other)]
        homes = [other for other in inits if name in _class_lines(self._sources[other].text)]
        return key not in (homes or inits[:1])


def _looks_like_base(cls: BlockClass) -> bool:
    """Returns whether the class seems meant to be extended. Its failure to load is not reported."""
    declares_abstract = ABC in cls.__bases__ or (
        inspect.isabstract(cls)
        and any(getattr(value, "__isabstractmethod__", False) for value in vars(cls).values())
    )
    return declares_abstract or bool(re.match(r"_|(Base|Abstract)[A-Z]", cls.__name__))


def _class_lines(text: bytes) -> dict[str, int]:
    """Returns the line on which each class is defined."""
    # `inspect` would parse the whole file again for each class.
    lines: dict[str, int] = {}
    for number, line in enumerate(text.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if statement := _CLASS_STATEMENT.match(line):
            name = statement[2].decode(errors="replace")
            if not statement[1] or name not in lines:
                lines[name] = number
    return lines
