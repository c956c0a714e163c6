"""Keeps one run's changes to `logging` from showing it other runs' records, or losing them.

- The host's handler gets every record that reaches the root logger, even if a block removes it.
- A handler that a run makes or adds gets only that run's records. When the run ends, it is taken
  off the root logger. On a named logger it stays, and serves the later runs of the same block.
- A block can lower the root logger's level but not raise it, and cannot disable other loggers.

Handlers that a module adds while it is imported get the records of all runs.
"""

import functools
import logging
from collections import Counter
from collections.abc import Callable
from typing import Any

from blockhost.process.on_import import on_import
from blockhost.worker.attribution import Owner, acting_owner, current
from blockhost.worker.standard_streams import SharedText
from blockhost.worker.wrapping import wrap

_OWNERS = "_blockhost_owners"


class LogRouting:
    def __init__(self, host_handler: logging.Handler, host_level: int) -> None:
        self._host_handler = host_handler
        self._installed = True
        # The lowest level that anyone listens to decides what is worth formatting.
        self._listeners = Counter({min(host_level, logging.WARNING): 1})
        self._disabled: dict[Owner | None, int] = {}
        """The level that each run has given to `logging.disable`."""
        self._displaced: dict[logging.Handler, Owner] = {}
        """Handlers that a run has taken off the root logger. They still serve the other runs."""
        logging.root.handlers = [host_handler]
        self._set_root_level = logging.root.setLevel
        self._set_root_level(min(self._listeners))
        self._call_handlers = logging.Logger.callHandlers
        self._watch_handlers()
        self._watch_configuration()

    def listen(self, level: int, change: int) -> None:
        """Counts one more, or one fewer, who wants the records of this level."""
        self._listeners[level] += change
        lowest = min(+self._listeners)
        if lowest != logging.root.level:
            self._set_root_level(lowest)

    def uninstall(self) -> None:
        """Makes logging ordinary again, for a process that a block has forked."""
        self._installed = False
        logging.Logger.callHandlers = self._call_handlers  # type: ignore[method-assign]
        logging.root.removeHandler(self._host_handler)
        logging.root.addHandler(logging.StreamHandler())

    def _route(self, origin: logging.Logger, record: logging.LogRecord) -> None:
        owner = current.get()
        if record.levelno <= self._disabled.get(owner, -1):
            return
        logger: logging.Logger | None = origin
        for_host = False
        while logger:
            at_root = logger is logging.root
            for_host |= at_root
            handlers = list(logger.handlers)
            if at_root and self._displaced:
                displaced = self._displaced.copy().items()
                handlers += [each for each, by in displaced if by is not owner]
            for handler in handlers:
                if _prints(handler):
                    if at_root:  # It would repeat the host's record.
                        continue
                elif not _serves(handler, owner):
                    for_host = True
                    continue
                if handler is not self._host_handler and record.levelno >= handler.level:
                    handler.handle(record)
            logger = logger.parent if logger.propagate else None
        if for_host:
            self._host_handler.handle(record)

    def _watch_handlers(self) -> None:
        make, add = logging.Handler.__init__, logging.Logger.addHandler

        def make_owned(handler: logging.Handler, /, *args: Any, **kwargs: Any) -> None:
            make(handler, *args, **kwargs)
            self._claim(handler)

        def add_owned(logger: logging.Logger, hdlr: logging.Handler) -> None:
            if logger is logging.root and hdlr in self._displaced:
                del self._displaced[hdlr]  # It was only set aside, and keeps its old owners.
            elif hdlr not in logger.handlers or hasattr(hdlr, _OWNERS):
                self._claim(hdlr)
            add(logger, hdlr)

        def remove_for_now(remove: Callable[..., None], /, hdlr: logging.Handler) -> None:
            owner = acting_owner()
            if owner and hdlr in logging.root.handlers and owner not in getattr(hdlr, _OWNERS, ()):
                self._displaced[hdlr] = owner
                owner.at_end(functools.partial(put_back, hdlr))
            remove(hdlr)

        def put_back(handler: logging.Handler) -> None:
            if self._displaced.pop(handler, None):
                add(logging.root, handler)
                _drop_ended_handlers()

        logging.Handler.__init__ = make_owned  # type: ignore[method-assign,assignment]
        logging.Logger.addHandler = add_owned  # type: ignore[method-assign,assignment]
        logging.Logger.callHandlers = lambda logger, record: self._route(logger, record)  # type: ignore[method-assign,assignment]
        wrap(logging.root, "removeHandler", remove_for_now)

    def _claim(self, handler: logging.Handler) -> None:
        if handler is not self._host_handler and (owner := acting_owner()):
            others = (each for each in getattr(handler, _OWNERS, ()) if not each.ended)
            setattr(handler, _OWNERS, {owner, *others})
            owner.at_end(_drop_ended_handlers)

    def _watch_configuration(self) -> None:
        def set_level(function: Callable[..., None], /, level: int | str) -> None:
            function(level)
            if self._installed:
                wanted = logging.root.level
                if owner := acting_owner():
                    owner.at_end(functools.partial(self.listen, wanted, -1))
                self.listen(wanted, 1 if owner else 0)

        def disable(function: Callable[..., None], /, level: int = logging.CRITICAL) -> None:
            if not self._installed:
                return function(level)
            if (owner := current.get()) and owner not in self._disabled:
                owner.at_end(functools.partial(self._disabled.pop, owner, None))
            self._disabled[owner] = logging.getLevelNamesMapping().get(str(level), level)

        def keep_loggers(
            function: Callable[..., None], /, old: Any, children: Any, _: bool
        ) -> None:
            function(old, children, False)

        wrap(logging.root, "setLevel", set_level)
        wrap(logging, "disable", disable)
        on_import(
            "logging.config", lambda config: wrap(config, "_handle_existing_loggers", keep_loggers)
        )


def _prints(handler: logging.Handler) -> bool:
    """Returns whether it writes to the worker's own streams, which keep each run's text apart."""
    return isinstance(getattr(handler, "stream", None), SharedText)


def _serves(handler: logging.Handler, owner: Owner | None) -> bool:
    owners = getattr(handler, _OWNERS, None)
    if owners is None or owner in owners:
        return True
    return owner is not None and all(each.ended and each.block == owner.block for each in owners)


def _drop_ended_handlers() -> None:
    def has_ended(handler: logging.Handler) -> bool:
        return hasattr(handler, _OWNERS) and all(each.ended for each in getattr(handler, _OWNERS))

    logging.root.handlers = [each for each in logging.root.handlers if not has_ended(each)]
