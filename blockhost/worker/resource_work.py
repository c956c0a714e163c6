"""Recognises the work that a resource starts later, while a run is using it.

A pool may start a task to take a connection back, or a thread at its first query. That happens in
the run's context, but the run's cancel must not stop it. Such work is known by the code that starts
it, which is part of a library that the resource's value is built from, or a method of that value.
"""

import asyncio
import contextvars
import gc
import sys
import threading
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterable
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any

from blockhost.model.module_names import PACKAGE
from blockhost.sdk.resources import instance as instances
from blockhost.worker.attribution import current

# The search for libraries looks at this many of the objects that a value holds, nearest first.
_MOST_OBJECTS = 2000
_BLOCK_FILES = PACKAGE.partition(".")[0]
_NO_LIBRARIES = {*sys.stdlib_module_names, "blockhost", _BLOCK_FILES, ""}
# These lead to everything else in the process.
_NOT_ENTERED = (type, FunctionType, ModuleType, FrameType, asyncio.AbstractEventLoop)

_serves_resource = contextvars.ContextVar("serves_resource", default=False)
_libraries: Counter[str] = Counter()
_values: Counter[int] = Counter()
"""The ids of the live resources' values."""


def note_value(value: object) -> Callable[[], None]:
    """Takes the value of a new resource. Returns the function to call when that has ended."""
    libraries, key = _libraries_of(value), [id(value)]
    _libraries.update(libraries)
    _values.update(key)

    def forget() -> None:
        _remove(_libraries, libraries)
        _remove(_values, key)

    return forget


def _remove(counter: Counter[Any], keys: Iterable[Any]) -> None:
    for key in keys:
        counter[key] -= 1
        if not counter[key]:
            del counter[key]


def is_resource_work(context: contextvars.Context, module: str = "") -> bool:
    """Returns whether a task with this context, or a callback of this module, is a resource's."""
    return context.get(_serves_resource, False) or _package(module) in _libraries


def _libraries_of(value: object) -> set[str]:
    seen, pending, packages = {id(value)}, deque([value]), set()
    while pending:
        kind = type(each := pending.popleft())
        home = vars(each).get("__name__") if kind is ModuleType else getattr(kind, "__module__", "")
        packages.add(_package(home))
        if not issubclass(kind, _NOT_ENTERED) and (room := _MOST_OBJECTS - len(seen)):
            held = (one for one in gc.get_referents(each) if id(one) not in seen)
            # One large table must not use up the whole search.
            for one in islice(held, min(room, _MOST_OBJECTS // 20)):
                seen.add(id(one))
                pending.append(one)
    return packages - _NO_LIBRARIES


def _package(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _is_started_by_resource() -> bool:
    """Returns whether the caller's caller is a resource's code, at work for a run."""
    frame: FrameType | None = sys._getframe(2) if current.get() else None
    while frame and (package := _package(frame.f_globals.get("__name__"))) == "asyncio":
        frame = frame.f_back
    if frame is None:
        return False
    if package == _BLOCK_FILES and frame.f_code.co_varnames[:1] == ("self",):
        return id(frame.f_locals.get("self")) in _values
    return package in _libraries


def install(loop: asyncio.AbstractEventLoop) -> None:
    """Begins to watch. A worker that never makes a resource does not call this."""
    create_task, start = loop.create_task, threading.Thread.start

    def create_task_watched(coro: Any, **options: Any) -> asyncio.Task[Any]:
        if options.get("context") is None and _is_started_by_resource():
            # The task keeps its owner, so that what it logs for the run still reaches the caller.
            options["context"] = context = contextvars.copy_context()
            context.run(_serves_resource.set, True)
        return create_task(coro, **options)

    def start_watched(thread: threading.Thread) -> None:
        if _is_started_by_resource():
            contextvars.Context().run(start, thread)
        else:
            start(thread)

    loop.create_task = create_task_watched  # type: ignore[method-assign]
    threading.Thread.start = start_watched  # type: ignore[method-assign,assignment]
    _watch_process_pools()


def _watch_process_pools() -> None:
    """Makes the processes of a resource's pool its own, although a run's `submit` starts them."""
    from concurrent.futures import ProcessPoolExecutor

    shared: weakref.WeakSet[ProcessPoolExecutor] = weakref.WeakSet()
    make, submit = ProcessPoolExecutor.__init__, ProcessPoolExecutor.submit

    def make_watched(pool: ProcessPoolExecutor, /, *args: Any, **kwargs: Any) -> None:
        make(pool, *args, **kwargs)
        if instances.current.get():
            shared.add(pool)

    def submit_watched(pool: ProcessPoolExecutor, /, *args: Any, **kwargs: Any) -> Any:
        context = contextvars.Context() if pool in shared else contextvars.copy_context()
        return context.run(submit, pool, *args, **kwargs)

    ProcessPoolExecutor.__init__ = make_watched  # type: ignore[method-assign,assignment]
    ProcessPoolExecutor.submit = submit_watched  # type: ignore[method-assign,assignment]
