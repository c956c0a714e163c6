"""What resources need to know of the process that they live in. A worker has its own version."""

import asyncio
import functools
import threading

from blockhost.sdk.resources.instance import Instance, current
from blockhost.sdk.run_thread import RunThread


class Surroundings:
    """Those of a test, or of a program that calls `Block.execute`.

    The methods that begin with `on_` are called from any thread, with the table of live resources
    locked.
    """

    def check_request(self, name: str) -> None:
        """Raises RuntimeError if no resource may be asked for here and now."""

    def loop_of_thread(self) -> asyncio.AbstractEventLoop | None:
        """Returns the event loop on whose behalf the current thread works, if there is one."""
        if isinstance(thread := threading.current_thread(), RunThread):
            return thread.loop
        instance = current.get()
        return instance.loop if instance and instance.loop and instance.loop.is_running() else None

    def is_cancelled(self) -> bool:
        """Returns whether the run for which the current thread works has been cancelled."""
        return False

    def on_asked(self, instance: Instance) -> None:
        """Is called by the code that asks for the instance."""

    def on_begun(self, instance: Instance) -> None:
        """Is called by the code that asks first, before the factory starts."""

    def on_settled(self, instance: Instance) -> None:
        """The instance has its value or its error."""

    def on_ended(self, instance: Instance) -> None:
        """The instance has been cleaned up, or its factory has failed."""


class WhileLoading(Surroundings):
    """Those of discovery, which must never pay for a model."""

    def check_request(self, name: str) -> None:
        raise too_early(name)


def too_early(name: str) -> RuntimeError:
    return RuntimeError(
        f'resource "{name}" was asked for while its block was loading; ask for it in `run`, '
        "and write @resource(eager=True) to have it made ahead of time"
    )


@functools.cache
def spare_loop() -> asyncio.AbstractEventLoop:
    """Returns a loop in a thread of its own, for `get` in a program that runs no event loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="resource loop", daemon=True).start()
    return loop
