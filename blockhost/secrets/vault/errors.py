"""What can go wrong with a vault, and with a credential in it. No message holds a secret."""

from typing import Literal

from blockhost._errors import UserError
from blockhost.model.credentials import Entry

Outcome = Literal["unavailable", "refused", "revoked", "read_only", "unsaved"]


class VaultError(UserError):
    """The vault could not be read or written."""


class DamagedVault(VaultError):
    """The file is not what a writer with the key left behind."""


class NewerVault(VaultError):
    """The file has a format version that this release does not know."""


class WrongKey(VaultError):
    """The file is whole, and none of the given keys opens it."""


class ReadOnlyVault(VaultError):
    """The file cannot be replaced."""


class CredentialExpired(Exception):
    """The credential is unusable until an operator acts."""


class CredentialUnavailable(Exception):
    """The credential could not be refreshed now; a later try may work."""


class RefreshFailed(Exception):
    """One attempt to refresh a token. `outcome` is also the label under which it is counted."""

    def __init__(self, outcome: Outcome, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.outcome = outcome
        self.retry_after = retry_after
        self.entry: Entry | None = None
        """What was sent to the issuer, which may be newer than what the caller had seen."""
