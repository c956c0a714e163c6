"""Who makes a call, and what that caller may do."""

from fnmatch import fnmatchcase

import msgspec


class Caller(msgspec.Struct, frozen=True):
    name: str = ""
    """The name of its table in the configuration file, or "" for a caller that has none."""
    blocks: tuple[str, ...] | None = None
    """The ids of the blocks that it may use, or patterns for their names. None means all."""
    credentials: tuple[str, ...] | None = None
    """Patterns for the ids of the credentials that it may use, or None for all."""
    approve: bool = True
    manage_credentials: bool = False

    def may_use_block(self, name: str, id: str = "") -> bool:
        # A pattern such as "e*" would match ids by chance, so an id has to be written out.
        patterns = self.blocks
        return patterns is None or any(id == each or fnmatchcase(name, each) for each in patterns)

    def log_fields(self) -> dict[str, str]:
        return {"caller": self.name} if self.name else {}

    def may_use_credential(self, id: str) -> bool:
        patterns = self.credentials
        return patterns is None or any(fnmatchcase(id, pattern) for pattern in patterns)


ANYONE = Caller()
"""The caller of a host that needs no identity, and the holder of a token from `--token-file`."""
