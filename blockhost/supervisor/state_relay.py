"""Passes a worker's requests for block state to their runs, and sends the replies back."""

import asyncio
import logging
from collections.abc import Callable

from blockhost.ipc.messages import StateReply, StateRequest
from blockhost.model.state import RUN_HAS_ENDED, StateError
from blockhost.supervisor.run import SupervisedRun


class StateRelay:
    def __init__(self, send: Callable[[StateReply], None]) -> None:
        """`send` must do nothing once the worker is gone."""
        self._send = send
        self._tasks: set[asyncio.Task[None]] = set()

    def take(self, run: SupervisedRun | None, request: StateRequest) -> None:
        """Begins to answer. A run that is cancelled may still use its state while it cleans up."""
        task = asyncio.create_task(self._reply(None if not run or run.ended else run, request))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _reply(self, run: SupervisedRun | None, request: StateRequest) -> None:
        value, problem = None, ""
        try:
            if run is None:
                raise StateError(RUN_HAS_ENDED)
            value = await run.listener.on_state(request)
        except StateError as error:
            problem = str(error)
        except Exception:
            logging.getLogger("blockhost").exception("the store of block state failed")
            problem = "the store of block state failed; see the host's log"
        self._send(StateReply(request.number, value, problem))
