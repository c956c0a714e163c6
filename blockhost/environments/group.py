"""Loads all the environments of a configuration file, side by side."""

import os
import sysconfig
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from msgspec.structs import replace

from blockhost._errors import ConfigError
from blockhost.environments.building import Builder
from blockhost.environments.environment import Environment
from blockhost.environments.merging import merge
from blockhost.environments.settings import LoadSettings
from blockhost.model.catalog import Catalog
from blockhost.model.config_file import DEFAULT_ENVIRONMENT, EnvironmentSpec
from blockhost.process.background import in_background
from blockhost.supervisor.zygote_link import ZygoteLink


class EnvironmentGroup:
    def __init__(self, settings: LoadSettings, announce: Callable[[str], None]) -> None:
        # uv's package reads these, and before Python 3.12 two threads cannot both be the first to.
        sysconfig.get_config_vars()
        self._settings = settings
        builder, specs = Builder(settings.env_dir, announce), _specs(settings)
        self._environments = [
            Environment(spec, _claimed_by_others(spec, specs), settings, builder) for spec in specs
        ]

    @property
    def zygotes(self) -> dict[str, ZygoteLink]:
        return {each.spec.name: each.zygote for each in self._environments if each.zygote}

    def discover(self, previous: Catalog | None = None) -> Future[Catalog]:
        return in_background("environments", lambda: self._discover(previous))

    def fingerprint(self) -> object:
        return [each.fingerprint() for each in self._environments]

    def close(self) -> None:
        for zygote in self.zygotes.values():
            zygote.close()

    def _discover(self, previous: Catalog | None) -> Catalog:
        for loading in [in_background("environment", each.load) for each in self._environments]:
            loading.result()
        if previous is None:
            self._check_preload()
        return merge({each.spec.name: each.catalog for each in self._environments}, previous)

    def _check_preload(self) -> None:
        known = [each.preloaded for each in self._environments]
        for module in self._settings.preload:
            if all(found is not None and module not in found for found in known):
                raise ConfigError(
                    f'--preload could not import "{module}": no environment has it',
                    "check its name, and install it in the environments that use it",
                )


def _specs(settings: LoadSettings) -> list[EnvironmentSpec]:
    """Returns the file's environments, with the command line's paths added to the default one."""
    specs = dict(settings.environments)
    default = specs.pop(DEFAULT_ENVIRONMENT, EnvironmentSpec(DEFAULT_ENVIRONMENT, ()))
    default = replace(default, paths=(*map(os.path.abspath, settings.paths), *default.paths))
    # Without any path, the default environment has the starter blocks.
    return [default, *specs.values()] if default.paths or not specs else list(specs.values())


def _claimed_by_others(spec: EnvironmentSpec, specs: list[EnvironmentSpec]) -> list[str]:
    """Returns the paths of other environments that lie inside the folders of this one."""
    own = {Path(os.path.realpath(path)) for path in spec.paths}
    theirs = {Path(os.path.realpath(path)) for other in specs for path in other.paths} - own
    return sorted(str(path) for path in theirs if own.intersection(path.parents))
