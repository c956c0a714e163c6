"""One OAuth2 refresh, from taking the file lock to saving the token. Every step blocks.

Many issuers accept a refresh token once, and revoke the grant if they see it again. We therefore
read the token under the lock, check that the vault is writable before we send the token, and keep
the lock until the new token is on disk.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from blockhost._errors import UserError
from blockhost.model.credentials import Entry
from blockhost.secrets.errors import RefreshFailed
from blockhost.secrets.vault import disk
from blockhost.secrets.vault.errors import ReadOnlyVault
from blockhost.secrets.vault.mirror import Mirror

log = logging.getLogger("blockhost.vault")

MARGIN_SECONDS = 300
_SAVE_RETRY_SECONDS = 1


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


def refresh_entry(
    mirror: Mirror,
    entry_id: str,
    closing: threading.Event,
    on_unsaved: Callable[[RefreshFailed], object],
) -> bool:
    """Refreshes the entry and saves it, or raises RefreshFailed.

    Returns False if the entry in the file no longer needs a refresh.
    """
    from blockhost.secrets.oauth import refreshed_fields  # aiohttp is slow to import.

    with disk.LockedFile(mirror.path, give_up=closing) as file:
        try:
            data = file.read()
            entry = mirror.load(data).entries.get(entry_id)
            now = time.time()
            if entry is None or not (is_due(entry, now) and can_refresh(entry, now)):
                return False
            file.replace(data)  # Only a real write shows that we can save the new token.
        except ReadOnlyVault as error:
            raise RefreshFailed("read_only", error.message) from None
        except UserError as error:
            raise RefreshFailed("unavailable", error.message) from None
        if closing.is_set():
            raise RefreshFailed("unavailable", "the host is shutting down")
        try:
            fields = refreshed_fields(entry.fields)
        except RefreshFailed as error:
            error.entry = entry
            raise
        _save_or_hold(lambda: _save(mirror, file, entry, fields), entry_id, closing, on_unsaved)
    return True


def _save_or_hold(
    save: Callable[[], RefreshFailed | None],
    entry_id: str,
    closing: threading.Event,
    on_unsaved: Callable[[RefreshFailed], object],
) -> None:
    if failure := save():
        advice = "it is held in memory, so repair this before stopping the host"
        log.error('credential "%s": %s; %s', entry_id, failure, advice)
        on_unsaved(failure)
    while failure:
        # Python waits for this thread at exit, so stop trying then, even if nobody called `close`.
        last_try = closing.wait(_SAVE_RETRY_SECONDS) or not threading.main_thread().is_alive()
        failure = save()
        if failure and last_try:
            log.error('credential "%s": the new token is lost; authorize it again', entry_id)
            raise failure


def _save(
    mirror: Mirror, file: disk.LockedFile, old: Entry, fields: dict[str, object]
) -> RefreshFailed | None:
    try:
        # Read the file again: `git pull` and `cp` ignore the lock, and may have replaced it.
        contents = mirror.load(file.read())
        current = contents.entries.get(old.id)
        tokens = (old.fields["refresh_token"], fields["refresh_token"])
        if current and current.fields.get("refresh_token") in tokens:
            mirror.save(file, contents.with_entry(replace(current, fields=fields)))
        else:
            log.warning('credential "%s" was replaced or removed during its refresh', old.id)
    except UserError as error:
        cause = error.message
    except Exception as error:  # No error may make us drop the new token.
        cause = f"an unexpected {type(error).__name__}"
    else:
        return None
    return RefreshFailed("unsaved", f"the new token could not be saved: {cause}")
