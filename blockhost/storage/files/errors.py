"""Why the store could not do what was asked. Each message is fit for a caller to read."""

from blockhost.model.text import excerpt


class FileError(Exception):
    pass


class BadFile(FileError):
    """The caller described the file wrongly, or named one that it may not read."""


class NoSuchFile(FileError):
    def __init__(self, ref: str) -> None:
        super().__init__(
            f"there is no file {excerpt(ref)!r}: the reference is wrong, or the file was deleted "
            "or has expired (--file-ttl); send it again"
        )


class NoRoom(FileError):
    """The file is too large, or the quota or the disk is full."""


class StoreUnreachable(FileError):
    """The store failed, and may work later."""


class DamagedFile(FileError):
    def __init__(self, ref: str) -> None:
        super().__init__(f"the stored file {ref!r} is damaged; send it again")
