"""What the host needs from a place that keeps credentials.

To add a kind of secret store, implement `SecretStore` in a package beside `vault`, and open it in
combined.py. The host applies its own checks, audit line and redaction to every credential, so a
store needs none of them.

Every host imports this module, so it must not import a store or a store's libraries.
"""

from collections.abc import Mapping
from typing import Protocol

from blockhost.model.credentials import Entry


class SecretStore(Protocol):
    """Keeps credentials for the front. It is used on the event loop, so nothing may block."""

    @property
    def entries(self) -> Mapping[str, Entry]:
        """The credentials in memory, by id. Listings show those that iterating over it yields.

        Replacing or removing one must produce a new mapping, because the host reuses its
        decisions for as long as it is given the same object.
        """

    @property
    def reloads(self) -> Mapping[str, int]:
        """How often the store has taken up a change, by outcome: "ok" or "failed"."""

    @property
    def refreshes(self) -> Mapping[str, int]:
        """How often the store has tried to refresh a token, by outcome: "ok" or the cause."""

    async def find(self, entry_id: str) -> Entry | None:
        """Looks for a credential that is not in `entries`, and returns None if there is none.

        Callers choose the id, so unknown ones must cost little, however many there are. Cancelling
        one caller must not fail others. Raises CredentialUnavailable if the store cannot say, and
        may raise CredentialAbsent or CredentialMalformed to explain why it has none.
        """

    def needs_refresh(self, entry: Entry) -> bool:
        """Returns whether `refresh` must be awaited before a run may use the entry."""

    async def refresh(self, entry_id: str) -> Entry:
        """Returns a version of the entry that a run can use now.

        Raises CredentialExpired or CredentialUnavailable if there is none. Cancelling the
        caller must not cancel a refresh, because the issuer may already have acted on it.
        """

    async def put(self, entry: Entry) -> None:
        """Adds or replaces a credential, and returns once that is durable and in effect.

        Raises CredentialUnavailable if a later attempt may work, and UserError if the store cannot
        be written until an operator acts.
        """

    async def delete(self, entry_id: str) -> bool:
        """Removes a credential as `put` adds one. Returns False if there was none."""

    async def watch(self) -> None:
        """Keeps `entries` up to date until it is cancelled."""

    async def close(self) -> None:
        """Starts no more refreshes, and waits until those that have begun are saved."""
