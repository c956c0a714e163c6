"""Loads the blocks for `blockhost test` and `check`, which work on each in its own environment."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from msgspec import structs

from blockhost._errors import ConfigError
from blockhost.authoring.selection import select
from blockhost.cli.parameters import announce, block_environment, read_config
from blockhost.environments.settings import LoadSettings
from blockhost.model.catalog import Catalog
from blockhost.process.elsewhere import items_from
from blockhost.process.interpreter import OWN_INTERPRETER, Interpreter

T = TypeVar("T")


@dataclass(frozen=True)
class Loaded:
    catalog: Catalog
    interpreters: Mapping[str, Interpreter]

    def in_each_environment(self, work: Callable[..., Iterable[T]], *more: Any) -> Iterator[T]:
        """Yields the items of `work(catalog, *more)` for the blocks of each environment."""
        for name, part in self.catalog.by_environment().items():
            if part.blocks:
                call = partial(work, structs.replace(part, failures=[]), *more)
                interpreter = self.interpreters.get(name, OWN_INTERPRETER)
                yield from call() if interpreter.is_own else items_from(interpreter, call)


@contextmanager
def load(
    paths: Sequence[str],
    patterns: Sequence[str],
    pass_env: Sequence[str],
    allow_host: Sequence[str],
    enable_provider: Sequence[str],
    import_timeout: float,
    config: Path | None,
    env_dir: Path | None,
) -> Iterator[Loaded]:
    """Loads the selected blocks.

    Inside the context this process has the blocks' environment variables, so that its children
    inherit them.
    """
    file = read_config(config)
    environments = file.environments
    variables = block_environment(pass_env or ["*"], allow_host, enable_provider, file)
    try:
        folder = TemporaryDirectory(prefix="blockhost-", ignore_cleanup_errors=True)
    except OSError as error:
        raise ConfigError(f"there is no folder for media files: {error}", "set TMPDIR") from None
    with folder as scratch:
        variables["BLOCKHOST_SCRATCH_DIR"] = scratch
        settings = LoadSettings(paths, environments, env_dir, variables, import_timeout)
        loaded = _through_zygotes(settings) if environments else _in_this_process(settings)
        with _only_these(variables):
            yield replace(loaded, catalog=select(loaded.catalog, patterns))


def _through_zygotes(settings: LoadSettings) -> Loaded:
    from blockhost.environments.group import EnvironmentGroup

    with closing(EnvironmentGroup(settings, announce)) as group:
        catalog = group.discover().result()
        return Loaded(catalog, {name: each.interpreter for name, each in group.zygotes.items()})


def _in_this_process(settings: LoadSettings) -> Loaded:
    from blockhost.discovery.discover import discover

    with _only_these(settings.variables):
        return Loaded(discover(settings.paths, import_timeout=settings.import_timeout), {})


@contextmanager
def _only_these(variables: Mapping[str, str]) -> Iterator[None]:
    own = dict(os.environ)
    try:
        os.environ.clear()
        os.environ.update(variables)
        yield
    finally:
        os.environ.clear()
        os.environ.update(own)
