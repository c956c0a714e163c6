"""Passes a worker's requests to their runs, and sends the replies back."""

import asyncio
import logging
from collections.abc import Callable

from blockhost.ipc.messages import FileRequest, Reply, StateRequest
from blockhost.model.outcome import ErrorCode, Failure, RunFailed
from blockhost.model.state import RUN_HAS_ENDED, StateError
from blockhost.supervisor.run import SupervisedRun

Request = StateRequest | FileRequest


class RequestRelay:
    def __init__(self, send: Callable[[Reply], None]) -> None:
        """`send` must do nothing once the worker is gone."""
        self._send = send
        self._tasks: set[asyncio.Task[None]] = set()

    def take(self, run: SupervisedRun | None, request: Request) -> None:
        """Begins to answer. A run that is cancelled may still use its state while it cleans up."""
        task = asyncio.create_task(self._reply(None if not run or run.ended else run, request))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _reply(self, run: SupervisedRun | None, request: Request) -> None:
        value, failure = None, None
        try:
            value = await _answer(run, request)
        except StateError as error:
            failure = Failure(ErrorCode.INTERNAL, str(error))
        except RunFailed as error:
            failure = error.failure
        except Exception:
            store = "files" if isinstance(request, FileRequest) else "block state"
            logging.getLogger("blockhost").exception("the store of %s failed", store)
            message = f"the store of {store} failed; see the host's log"
            failure = Failure(ErrorCode.INTERNAL, message)
        self._send(Reply(request.number, value, failure))


async def _answer(run: SupervisedRun | None, request: Request) -> bytes | None:
    if isinstance(request, FileRequest):
        if run is None or run.ended:
            raise RunFailed(Failure(ErrorCode.INTERNAL, "only a run in progress can use files"))
        return await run.listener.on_file(request.question)
    if run is None:
        raise StateError(RUN_HAS_ENDED)
    return await run.listener.on_state(request)
