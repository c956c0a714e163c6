"""Asks the front for block state, on behalf of the runs in a worker."""

import itertools
import os
import threading
from collections import deque
from functools import partial

from blockhost.ipc.messages import StateReply, StateRequest
from blockhost.model.state import Action, StateError
from blockhost.sdk import state_scope
from blockhost.sdk.state_scope import Answer
from blockhost.worker.uplink import Uplink

# The front holds each reply until the worker reads it, so this bounds what a block can cost there.
_MAX_UNANSWERED = 16


class StateLink:
    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._answers: dict[int, Answer] = {}
        self._unsent: deque[tuple[StateRequest, int]] = deque()

    def enter(self, ticket: int, secrets: tuple[str, ...]) -> None:
        """Gives the current task, and the tasks that it creates, the state of this run."""
        state_scope.current.set(state_scope.Scope(partial(self._ask, ticket), secrets))

    def _ask(self, ticket: int, action: Action, key: str, value: bytes) -> Answer:
        state_scope.check_process(self._pid)
        answer = Answer()
        answer.set_running_or_notify_cancel()  # From now on, a waiter cannot cancel it.
        with self._lock:
            request = StateRequest(next(self._numbers), action, key, value)
            self._answers[request.number] = answer
            self._unsent.append((request, ticket))
            self._send_next()
        return answer

    def on_reply(self, reply: StateReply) -> None:
        with self._lock:
            answer = self._answers.pop(reply.number)
            self._send_next()
        if reply.problem:
            answer.set_exception(StateError(reply.problem))
        else:
            answer.set_result(reply.value)

    def _send_next(self) -> None:
        if self._unsent and len(self._answers) - len(self._unsent) < _MAX_UNANSWERED:
            self._uplink.send(*self._unsent.popleft())
