"""Asks the front for block state and for files, on behalf of the runs in a worker."""

import asyncio
import itertools
import os
import threading
from collections import deque

from blockhost.ipc.messages import FileRequest, Reply, StateRequest
from blockhost.model.outcome import RunFailed
from blockhost.model.state import Action, StateError
from blockhost.sdk import front, state_scope
from blockhost.sdk.state_scope import Answer
from blockhost.worker import attribution
from blockhost.worker.uplink import Uplink

# The front holds each reply until the worker reads it, so this bounds what a block can cost there.
_MAX_UNANSWERED = 16


class RequestLink:
    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._answers: dict[int, Answer] = {}
        self._unsent: deque[tuple[StateRequest, int]] = deque()
        self._file_answers: dict[int, Answer] = {}
        """These are small and may take minutes, so they do not count as unanswered."""
        front.ask_about_file = self._ask_about_file
        front.caller_name = _caller_name

    def ask_about_state(self, ticket: int, action: Action, key: str, value: bytes) -> Answer:
        state_scope.check_process(self._pid)
        answer = Answer()
        answer.set_running_or_notify_cancel()  # From now on, a waiter cannot cancel it.
        with self._lock:
            request = StateRequest(next(self._numbers), action, key, value)
            self._answers[request.number] = answer
            self._unsent.append((request, ticket))
            self._send_next()
        return answer

    async def _ask_about_file(self, question: bytes) -> bytes:
        if os.getpid() != self._pid:
            raise RuntimeError("a child process cannot fetch a file; pass it the file's path")
        owner, request = attribution.current.get(), FileRequest(next(self._numbers), question)
        answer = self._file_answers[request.number] = Answer()
        answer.set_running_or_notify_cancel()
        self._uplink.send(request, owner.ticket if owner else 0)
        return await asyncio.wrap_future(answer) or b""

    def on_reply(self, reply: Reply) -> None:
        if about_file := self._file_answers.pop(reply.number, None):
            if reply.failure:
                return about_file.set_exception(RunFailed(reply.failure))
            return about_file.set_result(reply.value)
        with self._lock:
            answer = self._answers.pop(reply.number)
            self._send_next()
        if reply.failure:
            answer.set_exception(StateError(reply.failure.message))
        else:
            answer.set_result(reply.value)

    def _send_next(self) -> None:
        if self._unsent and len(self._answers) - len(self._unsent) < _MAX_UNANSWERED:
            self._uplink.send(*self._unsent.popleft())


def _caller_name() -> str:
    owner = attribution.current.get()
    return owner.caller if owner else ""
