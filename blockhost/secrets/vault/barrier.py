"""Keeps hosts of the first release from refreshing a token while this host refreshes one.

Those hosts know only the lock on the whole vault, and holding that would make refreshes take
turns. But before they ask an issuer they write the vault through the file `.NAME.tmp`, and if that
fails they try again later. A folder of that name therefore stops them, and costs other hosts
nothing. Each refresh has a shared lock on the folder, and the last one removes it.
"""

import contextlib
import fcntl
import os
from pathlib import Path

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Barrier:
    def __init__(self, vault: Path) -> None:
        self._vault = vault
        self._held: tuple[Path, int] | None = None

    def put_up(self) -> None:
        """Creates or joins the barrier.

        Call it under the vault's lock, or it could keep an old host from saving its new token.
        """
        target = Path(os.path.realpath(self._vault))
        folder = _folder_of(target)
        remove_leftovers(target)
        # The write that follows reports a folder or a disk that cannot be written.
        with contextlib.suppress(OSError):
            while self._held is None:
                with contextlib.suppress(FileExistsError):
                    folder.mkdir()
                    with contextlib.suppress(OSError):  # Hosts may run as different users.
                        folder.chmod(0o755)
                with contextlib.suppress(FileNotFoundError):  # Its last holder has removed it.
                    self._held = (target, _locked(folder, fcntl.LOCK_SH))

    def take_down(self) -> None:
        if self._held:
            (target, descriptor), self._held = self._held, None
            os.close(descriptor)
            _remove_if_unused(_folder_of(target))


def remove_leftovers(target: Path) -> None:
    """Removes the barrier or the old writer's file that a kill left. It needs the vault's lock."""
    with contextlib.suppress(OSError):
        _folder_of(target).unlink()
    _remove_if_unused(_folder_of(target))


def _remove_if_unused(folder: Path) -> None:
    with contextlib.suppress(OSError):
        descriptor = _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            folder.rmdir()
        finally:
            os.close(descriptor)


def _folder_of(target: Path) -> Path:
    return target.with_name(f".{target.name}.tmp")


def _locked(folder: Path, operation: int) -> int:
    """Returns a locked descriptor, or raises FileNotFoundError if the folder is no longer there."""
    descriptor = os.open(folder, _FOLDER)
    try:
        fcntl.flock(descriptor, operation)
        if not os.path.samestat(os.fstat(descriptor), folder.stat()):
            raise FileNotFoundError
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor
