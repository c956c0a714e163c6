"""The secrets that live resources were given. They are hidden in what any run yields or raises."""

from collections import deque
from contextvars import ContextVar
from threading import Lock

from blockhost.model.redaction import Redactor, texts_to_hide

known_secrets: ContextVar[tuple[str, ...]] = ContextVar("known_secrets", default=())
"""The secrets of the current run or resource, which it may pass on within plain text."""


class HeldSecrets:
    def __init__(self) -> None:
        self.count = 0
        self._redactor = Redactor()
        # A factory's thread must not change the redactor while the event loop is using it.
        self._changes: deque[tuple[str, bool]] = deque()
        self._applying = Lock()

    def add(self, secrets: tuple[str, ...]) -> None:
        self._changes.extend((secret, True) for secret in secrets)
        self.count += len(secrets)

    def discard(self, secrets: tuple[str, ...]) -> None:
        self._changes.extend((secret, False) for secret in secrets)
        self.count -= len(secrets)

    @property
    def redactor(self) -> Redactor | None:
        """Hides the secrets, or is None if there are none."""
        with self._applying:
            while self._changes:
                secret, is_held = self._changes.popleft()
                for text in texts_to_hide(secret):
                    (self._redactor.add if is_held else self._redactor.discard)(text)
        return self._redactor if self.count else None


held_secrets = HeldSecrets()
