"""What a host or a command needs in order to find blocks, with or without environments."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol

from blockhost.environments.settings import LoadSettings
from blockhost.model.config_file import DEFAULT_ENVIRONMENT
from blockhost.supervisor.zygote_link import ZygoteLink

if TYPE_CHECKING:
    from concurrent.futures import Future

    from blockhost.model.catalog import Catalog


class Loader(Protocol):
    @property
    def zygotes(self) -> Mapping[str, ZygoteLink]:
        """The zygote of each environment that has one, as of the last discovery."""

    def discover(self, previous: "Catalog | None" = None) -> "Future[Catalog]":
        """Finds the blocks. With `previous`, a broken edit leaves the last good ones in place."""

    def fingerprint(self) -> object:
        """Returns a value that changes when a file does that the blocks depend on."""

    def close(self) -> None:
        """Ends every zygote."""


def open_loader(settings: LoadSettings, announce: Callable[[str], None]) -> Loader:
    """`announce` is told when the build of an environment begins."""
    if not settings.environments:
        return _DefaultOnly(settings)
    from blockhost.environments.group import EnvironmentGroup

    return EnvironmentGroup(settings, announce)


class _DefaultOnly:
    """The blocks of the command line, on the host's own Python. Its zygote starts at once."""

    def __init__(self, settings: LoadSettings) -> None:
        self._settings = settings
        self._zygote = ZygoteLink(settings.variables, settings.preload)
        self.zygotes = {DEFAULT_ENVIRONMENT: self._zygote}

    def discover(self, previous: "Catalog | None" = None) -> "Future[Catalog]":
        return self._zygote.discover(self._settings.paths, self._settings.import_timeout, previous)

    def fingerprint(self) -> object:
        from blockhost.process.block_files import fingerprint

        return fingerprint(self._settings.paths)

    def close(self) -> None:
        self._zygote.close()
