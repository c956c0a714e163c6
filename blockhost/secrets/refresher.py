"""Decides when an OAuth2 token is refreshed, and what a run gets meanwhile, for any secret store.

The store supplies one attempt: it keeps other hosts away, asks the issuer and saves the reply.
"""

import asyncio
import contextlib
import importlib
import logging
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from weakref import WeakKeyDictionary

from blockhost._errors import UserError
from blockhost.model.credentials import Entry
from blockhost.secrets.errors import CredentialExpired, CredentialUnavailable, RefreshFailed

log = logging.getLogger("blockhost.vault")

MARGIN_SECONDS = 300
# How long runs wait for a refresh. The refresh continues after they stop waiting.
WAIT_SECONDS = 10
# How long they wait if the last refresh failed and the old token still works.
SHORT_WAIT_SECONDS = 2
# The seconds to pause after each failure in a row. The first may be chance, so it has no pause.
PAUSES = (0, 1, 2, 4, 8, 15, 30)
MAX_RETRY_AFTER = 120
SAVE_RETRY_SECONDS = 1

_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


def is_due(entry: Entry, now: float) -> bool:
    """Returns whether the entry has expired, or can be refreshed and will expire soon."""
    expires_at = entry.expires_at
    if expires_at is None or now < expires_at - MARGIN_SECONDS:
        return False
    if not can_refresh(entry, now):
        return entry.has_expired(now)
    lifetime: float = expires_at - entry.fields.get("refreshed_at", float("-inf"))
    # A token whose whole life is shorter than the margin is due after half of that life. Otherwise
    # every run would refresh it.
    return lifetime > MARGIN_SECONDS or now >= expires_at - lifetime / 2


def can_refresh(entry: Entry, now: float) -> bool:
    # Some issuers give 0 for a refresh token that never expires.
    deadline = entry.fields.get("refresh_token_expires_at")
    return entry.refreshable and (not deadline or now < deadline)


async def refreshed_fields(entry: Entry) -> dict[str, Any]:
    """Asks the issuer, and returns the entry's fields with a new token, or raises RefreshFailed."""
    # Requests start one at a time, because a hundred at once would hold the event loop for 50 ms.
    async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        if "blockhost.secrets.oauth" not in sys.modules:  # aiohttp is slow to import.
            await asyncio.to_thread(importlib.import_module, "blockhost.secrets.oauth")
        await asyncio.sleep(0)
    from blockhost.secrets import oauth

    try:
        return await oauth.refreshed_fields(entry.fields)
    except RefreshFailed as failure:
        failure.entry = entry
        raise


@dataclass(frozen=True)
class _LastFailure:
    """The last failed refresh of a credential. It applies until the credential changes."""

    entry: Entry
    failure: RefreshFailed
    count: int
    retry_at: float


class Refresher:
    def __init__(
        self,
        attempt: Callable[[str], Awaitable[bool]],
        current: Callable[[str], Entry],
        how_to_store: Callable[[str], str],
    ) -> None:
        """Takes three functions of a credential's id.

        `attempt` refreshes and saves the credential, or raises RefreshFailed. It returns False if
        another host had done so. `current` returns the store's copy, or raises CredentialExpired.
        `how_to_store` ends the sentence "store a new one with".
        """
        self.refreshes: Counter[str] = Counter()
        """Counts refreshes by outcome: ok, unavailable, refused, revoked, read_only, unsaved."""
        self.closing = asyncio.Event()
        self._refresh, self._current, self._how_to_store = attempt, current, how_to_store
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._waits: dict[str, asyncio.Event] = {}
        self._last_failures: dict[str, _LastFailure] = {}

    def needs_refresh(self, entry: Entry) -> bool:
        """Returns whether `refresh` must be awaited before the entry is used."""
        return entry.expires_at is not None and is_due(entry, time.time())

    async def refresh(self, entry_id: str) -> Entry:
        """Returns the entry once it is refreshed and saved, or the old one while that is valid.

        Raises CredentialExpired or CredentialUnavailable. Cancelling the caller does not
        cancel a refresh.
        """
        entry = self._current(entry_id)
        if not self.needs_refresh(entry):
            return entry
        if entry_id not in self._tasks and self._may_try(entry):
            self._waits[entry_id] = asyncio.Event()
            self._tasks[entry_id] = asyncio.create_task(self._attempt(entry))
        if entry_id in self._waits:
            await self._waits[entry_id].wait()
        return self._usable(self._current(entry_id), entry)

    async def close(self) -> None:
        """Starts no more refreshes, and waits until those that have begun are saved."""
        self.closing.set()
        if self._tasks:
            await asyncio.wait(self._tasks.values())

    async def pause(self, seconds: float) -> None:
        """Sleeps, but wakes early when the host begins to shut down."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.closing.wait(), seconds)

    async def save_or_hold(self, old: Entry, save: Callable[[], Awaitable[object]]) -> None:
        """Calls `save` until it works. An attempt uses this for the token that replaces `old`.

        After the first failure, runs stop waiting. At shutdown it raises RefreshFailed.
        """
        if failure := await _failure_of(save):
            advice = "it is held in memory, so repair this before stopping the host"
            log.error('credential "%s": %s; %s', old.id, failure, advice)
            self._note_failure(old, failure)
            self._waits[old.id].set()
        while failure:
            await self.pause(SAVE_RETRY_SECONDS)
            last_try = self.closing.is_set()
            failure = await _failure_of(save)
            if failure and last_try:
                log.error('credential "%s": the new token is lost; authorize it again', old.id)
                raise failure

    def _last_failure(self, entry: Entry) -> _LastFailure | None:
        last = self._last_failures.get(entry.id)
        return last if last and last.entry.fields == entry.fields else None

    def _may_try(self, entry: Entry) -> bool:
        if self.closing.is_set() or not can_refresh(entry, time.time()):
            return False
        last = self._last_failure(entry)
        return not last or (last.failure.outcome != "revoked" and time.monotonic() >= last.retry_at)

    async def _attempt(self, entry: Entry) -> None:
        loop = asyncio.get_running_loop()
        wait = self._waits[entry.id]
        wait_long = not self._last_failure(entry) or entry.has_expired(time.time())
        timer = loop.call_later(WAIT_SECONDS if wait_long else SHORT_WAIT_SECONDS, wait.set)
        try:
            if await self._refresh(entry.id):
                self.refreshes["ok"] += 1
                log.info('refreshed credential "%s"', entry.id)
            self._last_failures.pop(entry.id, None)
        except RefreshFailed as failure:
            self._note_failure(entry, failure)
        except Exception as error:
            # Report only the type, because the text of an unexpected error might hold a token.
            cause = f"an unexpected {type(error).__name__}"
            self._note_failure(entry, RefreshFailed("unavailable", cause))
        finally:
            timer.cancel()
            wait.set()
            del self._tasks[entry.id], self._waits[entry.id]

    def _note_failure(self, entry: Entry, failure: RefreshFailed) -> None:
        entry = failure.entry or entry
        earlier = self._last_failure(entry)
        count = earlier.count + 1 if earlier else 0
        pause = max(PAUSES[min(count, len(PAUSES) - 1)], min(failure.retry_after, MAX_RETRY_AFTER))
        self._last_failures[entry.id] = _LastFailure(
            entry, failure, count, time.monotonic() + pause
        )
        self.refreshes[failure.outcome] += 1
        if failure.outcome != "unsaved":  # `save_or_hold` has logged that as an error.
            log.warning('could not refresh credential "%s": %s', entry.id, failure)

    def _usable(self, entry: Entry, before: Entry) -> Entry:
        now = time.time()
        last = self._last_failure(entry)
        failure = last.failure if last else None
        revoked = failure is not None and failure.outcome == "revoked"
        # Use a token that was just issued even if it has already expired: there is no better one.
        just_issued = not failure and "refreshed_at" in entry.fields and entry != before
        if not revoked and (just_issued or not entry.has_expired(now)):
            return entry
        raise _why_unusable(entry, failure, now, self._how_to_store(entry.id))


def _why_unusable(
    entry: Entry, failure: RefreshFailed | None, now: float, command: str
) -> Exception:
    name = f'credential "{entry.id}"'
    if not can_refresh(entry, now):
        when = datetime.fromtimestamp(entry.expires_at or 0, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        why = ""
        if entry.refreshable:
            why = ", and so has its refresh token"
        elif entry.type == "oauth2":
            why = ", and refreshing needs its refresh_token, token_url and client_id"
        return CredentialExpired(f"{name} expired at {when}{why}; store a new one with {command}")
    if failure is None:
        return CredentialUnavailable(f"{name} has expired, and its refresh has not finished")
    problem = f"{name} could not be refreshed: {failure}"
    remedies = {
        "revoked": f"authorize again, and store the new tokens with {command}",
        "refused": f"check its token_url, client_id and client_secret, and store it with {command}",
        "read_only": f"make the vault writable, or store a new token with {command}",
    }
    if failure.outcome in remedies:
        return CredentialExpired(f"{problem}; {remedies[failure.outcome]}")
    return CredentialUnavailable(f"{problem}; try again later")


async def _failure_of(save: Callable[[], Awaitable[object]]) -> RefreshFailed | None:
    try:
        await save()
    except (UserError, CredentialUnavailable) as error:
        cause = str(error)
    except Exception as error:  # No error may make us drop the new token.
        cause = f"an unexpected {type(error).__name__}"
    else:
        return None
    return RefreshFailed("unsaved", f"the new token could not be saved: {cause}")
