"""What has to happen before gRPC is imported, in the order that keeps start-up short.

The zygote finds the blocks on one CPU while the front opens the vault and imports gRPC on another.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from blockhost.environments.loader import Loader
from blockhost.server.config import Config

if TYPE_CHECKING:
    from blockhost.model.catalog import Catalog
    from blockhost.secrets.store import SecretStore

OpenSecrets = Callable[[], "SecretStore | None"]


class Preparation:
    def __init__(
        self, config: Config, loader: Loader, open_secrets: OpenSecrets, log_format: str
    ) -> None:
        self.config = config
        self.loader = loader
        self.fingerprint = loader.fingerprint() if config.reload else None
        """What the blocks' files looked like before they were last read, for `--reload`."""

        from blockhost.host.logs import Log

        self.log = Log(config.log_level, log_format)
        self.log.install()
        self._catalog = loader.discover()
        self.secrets = open_secrets()
        if config.file.credentials or config.file.stores:
            from blockhost.secrets.combined import CombinedStore

            self.secrets = CombinedStore(self.secrets, config.file)

    def wait_for_catalog(self) -> "Catalog":
        from concurrent.futures import wait

        while not wait([self._catalog], timeout=1).done:
            for zygote in self.loader.zygotes.values():
                zygote.resume()
        return self._catalog.result()
