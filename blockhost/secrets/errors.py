"""Why a secret store cannot supply a usable credential. No message holds a secret."""

from typing import Literal

from blockhost._errors import UserError
from blockhost.model.credentials import Entry

RefreshOutcome = Literal["unavailable", "refused", "revoked", "read_only", "unsaved"]


class CredentialAbsent(Exception):
    """There is no such credential. The text continues 'the block needs credential "x", '."""


class CredentialMalformed(Exception):
    """The store has something under the id, but it is not a valid credential."""


class UnfitId(UserError):
    """The store cannot keep anything under this id."""


class CredentialExpired(Exception):
    """The credential is unusable until an operator acts."""


class CredentialUnavailable(Exception):
    """The credential cannot be supplied now, but a later attempt may work."""


class RefreshFailed(Exception):
    """One attempt to refresh a token failed. The metrics count it under `outcome`."""

    def __init__(self, outcome: RefreshOutcome, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.outcome = outcome
        self.retry_after = retry_after
        self.entry: Entry | None = None
        """The entry that was sent to the issuer. It may be newer than the one the caller saw."""
