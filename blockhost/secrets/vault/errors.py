"""What can go wrong with a vault file. No message holds a secret."""

from blockhost._errors import UserError


class VaultError(UserError):
    """The vault could not be read or written."""


class DamagedVault(VaultError):
    """The file is malformed, or was changed by something that did not have the key."""


class NewerVault(VaultError):
    """The file has a format version that this release does not know."""


class WrongKey(VaultError):
    """The file is whole, and none of the given keys opens it."""


class ReadOnlyVault(VaultError):
    """The file cannot be replaced."""


class BusyVault(VaultError):
    """Another process has the file's lock, and did not give it up in time."""
