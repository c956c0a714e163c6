"""One environment, from its interpreter to its own catalogue."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from blockhost._errors import ConfigError, UserError
from blockhost.environments import requirements
from blockhost.environments.building import Builder
from blockhost.environments.checking import check
from blockhost.environments.errors import EnvironmentFailed
from blockhost.environments.settings import LoadSettings
from blockhost.model.catalog import Catalog, Source, environment_failure
from blockhost.model.config_file import DEFAULT_ENVIRONMENT, EnvironmentSpec
from blockhost.process import block_files
from blockhost.process.interpreter import Interpreter
from blockhost.supervisor.zygote_link import DiscoveryInterrupted, ZygoteLink

# A Python has this long for its own start, on top of the --import-timeout for its imports.
_START_SECONDS = 5.0
_MAY_DEFINE_A_BLOCK = re.compile(rb"(?m)^class \w+.*Block")


class Environment:
    def __init__(
        self,
        spec: EnvironmentSpec,
        skipped: Sequence[str],
        settings: LoadSettings,
        builder: Builder,
    ) -> None:
        """`skipped` are the paths inside its own that belong to other environments."""
        self.spec = spec
        self.zygote: ZygoteLink | None = None
        self.catalog = Catalog([], [], [], {})
        self.preloaded: list[str] | None = None
        """The modules of `--preload` that it has, once its Python has said so."""
        self._skipped = skipped
        self._settings = settings
        self._builder = builder
        self._seen: object = None
        self._last_good: Catalog | None = None

    def fingerprint(self) -> object:
        try:
            wanted = self.spec.requirements and requirements.digest(self.spec.requirements)
        except EnvironmentFailed as error:
            wanted = error.message
        return wanted, block_files.fingerprint(self.spec.paths, self._skipped)

    def load(self) -> None:
        """Brings `catalog` up to date, and blocks meanwhile. A failure becomes part of it."""
        is_first, current = self._seen is None, self.fingerprint()
        if current == self._seen:
            return
        self._seen = current
        try:
            self.catalog = self._last_good = self._discover()
        except UserError as error:
            # A mistake on the command line stops the command, as it does without environments.
            if (
                is_first
                and isinstance(error, ConfigError)
                and self.spec.name == DEFAULT_ENVIRONMENT
            ):
                raise
            self.catalog = self._failed(error.message)
        except Exception as error:  # Whatever its Python does must not stop the other environments.
            self.catalog = self._failed(f"{type(error).__name__}: {error}")

    def _discover(self) -> Catalog:
        paths, timeout = self.spec.paths, self._settings.import_timeout
        block_files.resolve_roots(paths)  # A wrong path should not wait for a build.
        interpreter = self._builder.interpreter_for(self.spec)
        zygote = self.zygote
        if not (zygote and zygote.is_open and zygote.interpreter == interpreter):
            zygote = self._start(interpreter)
        try:
            found = zygote.discover(paths, timeout, self._last_good, self._skipped).result()
        except UserError as error:
            if zygote is self.zygote:
                raise
            ending = isinstance(error, DiscoveryInterrupted) and zygote.ending(wait=1)
            zygote.abort()
            if not ending:
                raise
            raise EnvironmentFailed(
                f"{interpreter.executable} {ending} as it started; see the host's standard "
                "error, and check the modules given to --preload"
            ) from None
        self.zygote = zygote
        return replace(found, blocks=[replace(b, environment=self.spec.name) for b in found.blocks])

    def _start(self, interpreter: Interpreter) -> ZygoteLink:
        settings, patience = self._settings, self._settings.import_timeout + _START_SECONDS
        if interpreter.is_own and not settings.preload:
            self.preloaded = []
        else:
            self.preloaded = check(interpreter, settings.variables, settings.preload, patience)
        try:
            return ZygoteLink(settings.variables, self.preloaded, interpreter, patience)
        except OSError as error:
            raise EnvironmentFailed(f"cannot run {interpreter.executable}: {error}") from None

    def _failed(self, cause: str) -> Catalog:
        if (good := self._last_good) and good.blocks:
            cause += " (its last good blocks are still being served)"
            failure = environment_failure(self.spec.name, good.roots[0], cause)
            return replace(good, failures=[failure, *good.failures])
        # With the files' text, a caller who asks for one of their blocks is told this cause.
        sources = self._read_files()
        paths = [each.path for each in sources.values() if _MAY_DEFINE_A_BLOCK.search(each.text)]
        paths = paths or [next(iter(self.spec.paths), "")]
        failures = [environment_failure(self.spec.name, path, cause) for path in paths]
        return Catalog([], failures, list(self.spec.paths), sources)

    def _read_files(self) -> dict[str, Source]:
        try:
            roots = block_files.resolve_roots(self.spec.paths)
            return block_files.snapshot(roots, self._skipped)[0]
        except ConfigError:
            return {}
