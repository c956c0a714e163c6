"""The vault as the `SecretStore` of a serving host.

It follows changes of the file and keeps OAuth2 tokens fresh. This module runs on the event loop.
The code that blocks is in mirror.py and refresh.py, and runs in threads.
"""

import asyncio
import logging
import shlex
import threading
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from blockhost.model.credentials import Entry
from blockhost.secrets.errors import CredentialExpired, CredentialUnavailable, RefreshFailed
from blockhost.secrets.vault.file import VaultFile
from blockhost.secrets.vault.mirror import Mirror
from blockhost.secrets.vault.refresh import can_refresh, is_due, refresh_entry

log = logging.getLogger("blockhost.vault")

POLL_SECONDS = 0.5
# How long runs wait for a refresh. The refresh continues after they stop waiting.
WAIT_SECONDS = 10
# How long they wait if the last refresh failed and the old token still works.
SHORT_WAIT_SECONDS = 2
# The seconds to pause after each failure in a row. The first may be chance, so it has no pause.
PAUSES = (0, 1, 2, 4, 8, 15, 30)
MAX_RETRY_AFTER = 120


@dataclass(frozen=True)
class _LastFailure:
    """The last failed refresh of a credential. It applies until the credential changes."""

    entry: Entry
    failure: RefreshFailed
    count: int
    retry_at: float


class LiveVault:
    def __init__(self, vault: VaultFile) -> None:
        """Opens the vault, or raises UserError."""
        self._mirror = Mirror(vault)
        self.reloads = self._mirror.reloads
        """Counts changes of the file by outcome: ok, failed."""
        self.refreshes: Counter[str] = Counter()
        """Counts refreshes by outcome: ok, unavailable, refused, revoked, read_only, unsaved."""
        self._closing = threading.Event()
        # One thread is enough, because the file lock admits one refresh at a time.
        self._refresher = ThreadPoolExecutor(1, thread_name_prefix="vault-refresh")
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._waits: dict[str, asyncio.Event] = {}
        self._last_failures: dict[str, _LastFailure] = {}

    @property
    def entries(self) -> Mapping[str, Entry]:
        """The current copy. A change makes a new mapping; this one is never altered."""
        return self._mirror.contents.entries

    async def watch(self) -> None:
        """Reloads the file when it changes, until cancelled."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await asyncio.to_thread(self._mirror.poll)
            except Exception:
                log.exception("could not check vault %s for changes", self._mirror.path)

    async def find(self, entry_id: str) -> Entry | None:
        return self.entries.get(entry_id)

    def needs_refresh(self, entry: Entry) -> bool:
        """Returns whether `refresh` must be awaited before the entry is used."""
        return entry.expires_at is not None and is_due(entry, time.time())

    async def refresh(self, entry_id: str) -> Entry:
        """Returns the entry once it is refreshed and saved, or the old one while that is valid.

        Raises CredentialExpired or CredentialUnavailable. Cancelling the caller does not
        cancel a refresh.
        """
        entry = self._entry(entry_id)
        if not self.needs_refresh(entry):
            return entry
        if entry_id not in self._tasks and self._may_try(entry):
            self._waits[entry_id] = asyncio.Event()
            self._tasks[entry_id] = asyncio.create_task(self._attempt(entry))
        if entry_id in self._waits:
            await self._waits[entry_id].wait()
        return self._usable(self._entry(entry_id), entry)

    async def close(self) -> None:
        """Starts no more refreshes, and waits until one that has begun is saved."""
        self._closing.set()
        if self._tasks:
            await asyncio.wait(self._tasks.values())
        self._refresher.shutdown(wait=False)

    def _entry(self, entry_id: str) -> Entry:
        if entry := self.entries.get(entry_id):
            return entry
        raise CredentialExpired(f'credential "{entry_id}" was removed from the vault')

    def _last_failure(self, entry: Entry) -> _LastFailure | None:
        last = self._last_failures.get(entry.id)
        return last if last and last.entry.fields == entry.fields else None

    def _may_try(self, entry: Entry) -> bool:
        if self._closing.is_set() or not can_refresh(entry, time.time()):
            return False
        last = self._last_failure(entry)
        return not last or (last.failure.outcome != "revoked" and time.monotonic() >= last.retry_at)

    async def _attempt(self, entry: Entry) -> None:
        loop = asyncio.get_running_loop()
        wait = self._waits[entry.id]
        wait_long = not self._last_failure(entry) or entry.has_expired(time.time())
        timer = loop.call_later(WAIT_SECONDS if wait_long else SHORT_WAIT_SECONDS, wait.set)

        def on_unsaved(failure: RefreshFailed) -> None:
            loop.call_soon_threadsafe(self._note_failure, entry, failure)
            loop.call_soon_threadsafe(wait.set)

        try:
            if await loop.run_in_executor(
                self._refresher, refresh_entry, self._mirror, entry.id, self._closing, on_unsaved
            ):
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
        if failure.outcome != "unsaved":  # refresh.py has logged that as an error.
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
        raise _why_unusable(entry, failure, now)


def _why_unusable(entry: Entry, failure: RefreshFailed | None, now: float) -> Exception:
    name = f'credential "{entry.id}"'
    command = f"`blockhost vault set {shlex.quote(entry.id)}`"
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
