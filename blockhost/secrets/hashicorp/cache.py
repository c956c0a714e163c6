"""Remembers for a short time what the server said about each id."""

from collections import OrderedDict
from collections.abc import Mapping
from time import monotonic
from types import MappingProxyType

from blockhost.model.credentials import Entry

MAX_IDS = 20_000

Answer = Entry | Exception
"""A credential, or the reason why there is none."""


class Cache:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        # All answers are kept equally long, so the first is the next to expire.
        self._answers: OrderedDict[str, tuple[float, Answer]] = OrderedDict()
        self._entries: dict[str, Entry] = {}
        self._view = MappingProxyType(self._entries)

    @property
    def entries(self) -> Mapping[str, Entry]:
        """The credentials that have not expired. It is a new object once one of them is gone."""
        self.expire()
        return self._view

    def get(self, entry_id: str) -> Answer | None:
        self.expire()
        found = self._answers.get(entry_id)
        return found[1] if found else None

    def set(self, entry_id: str, answer: Answer) -> None:
        self.forget(entry_id)
        if len(self._answers) >= MAX_IDS:
            self.forget(next(iter(self._answers)))
        self._answers[entry_id] = (monotonic() + self._seconds, answer)
        if isinstance(answer, Entry):
            self._entries[entry_id] = answer

    def forget(self, entry_id: str) -> None:
        self._answers.pop(entry_id, None)
        if self._entries.pop(entry_id, None):
            self._view = MappingProxyType(self._entries)

    def expire(self) -> None:
        now = monotonic()
        while self._answers:
            entry_id, (expires_at, _) = next(iter(self._answers.items()))
            if now < expires_at:
                return
            self.forget(entry_id)
