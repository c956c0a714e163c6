"""Imports `backend.blocks.*` from the text that discovery read, so that edits change nothing."""

import importlib
import io
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from blockhost.compat import finder as compat
from blockhost.compat import lookup
from blockhost.discovery import children, plain_names
from blockhost.discovery.import_cycles import is_import_cycle
from blockhost.model.catalog import LoadFailure, Source
from blockhost.model.module_names import BASE, PACKAGE, in_package, is_init, module_of
from blockhost.process.block_files import is_passed_over, package_folder
from blockhost.sdk.providers.registry import AutoRegistry

if TYPE_CHECKING:
    from blockhost.sdk.block import Block

Watcher = Callable[[str], AbstractContextManager[object]]


class FatalImport(ImportError):
    """Raised in place of executing a module whose import once hung or ended its process."""

    def __init__(self, failure: LoadFailure) -> None:
        super().__init__(f"{failure.path} {failure.message}")
        self.failure = failure


def install(roots: list[str], sources: dict[str, Source], watcher: Watcher = nullcontext) -> None:
    """Makes `backend.*` importable. The context `watcher(key)` is open while a module executes.

    With no roots, only the names that blockhost provides can be imported. A second call replaces
    the first. The processes that multiprocessing or joblib start from here get the same code.
    """
    if replaces := any(isinstance(found, _Finder) for found in sys.meta_path):
        children.retire_kept_children()
    sys.meta_path[:] = [found for found in sys.meta_path if not isinstance(found, _Finder)]
    # A new worker skips this, since going through the names would copy a megabyte of shared pages.
    if replaces or "backend" in sys.modules:
        for name in [name for name in sys.modules if in_package(name)]:
            del sys.modules[name]
    if "backend" in sys.modules:
        vars(sys.modules["backend"]).pop("blocks", None)
    finder = _Finder(roots, sources, watcher)
    compat.install([top.parent for top in finder.tops if top.parts[-2:] == ("backend", "blocks")])
    sys.meta_path.insert(0, finder)
    AutoRegistry.search_with(finder.import_provider)
    lookup.search_with(_served_blocks)
    plain_names.install(finder.tops, sources)
    children.prepare_children_with(lambda: (_install_copy, (roots, sources, finder.read_later)))


def _install_copy(roots: list[str], sources: dict[str, Source], later: dict[Path, bytes]) -> None:
    """Gives a child process the code that its parent has."""
    install(roots, sources)
    _installed().read_later.update(later)


def installed_sources() -> dict[str, Source]:
    return _installed().sources


def load_module(key: str) -> ModuleType:
    """Imports an entry of the sources, and raises whatever that raised."""
    if is_init(key):
        package = importlib.import_module(PACKAGE)
        if error := _installed().init_errors.get(key):
            raise error
        return package
    try:
        return importlib.import_module(key)
    except (ImportError, AttributeError) as error:
        if is_import_cycle(error) and (module := _enter_cycle_elsewhere(key, error)):
            return module
        raise


def load_class(module: str, name: str) -> "type[Block[Any, Any]]":
    """Imports and returns the class that a description's `module` and `name` stand for."""
    from blockhost.discovery.classes import block_classes

    return block_classes(load_module(module))[name]


def _served_blocks(wanted_id: str) -> "Iterator[Block]":
    from blockhost.discovery.lookup import served_blocks

    return served_blocks(installed_sources(), load_module, wanted_id)


def _enter_cycle_elsewhere(name: str, error: Exception) -> ModuleType | None:
    """Imports the module after each other member of its import cycle, until one order works."""
    # A cycle of imports often works only when one particular module is imported first. Discovery
    # may have started there by chance, while a worker starts at the block that it runs.
    members = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    for other in dict.fromkeys(members):
        if other != name and other in installed_sources():
            with suppress(ImportError, AttributeError):
                importlib.import_module(other)
                return importlib.import_module(name)
    return None


def _installed() -> "_Finder":
    for finder in sys.meta_path:
        if isinstance(finder, _Finder):
            return finder
    raise RuntimeError("no block folder is installed in this process")


class _Finder:
    def __init__(self, roots: list[str], sources: dict[str, Source], watcher: Watcher) -> None:
        self.sources = sources
        self.watcher = watcher
        self.tops = list(dict.fromkeys(package_folder(root) for root in roots))
        self.init_errors: dict[str, BaseException] = {}
        self.read_later: dict[Path, bytes] = {}
        """The text of each imported file that is not among the sources."""
        self._walked = [Path(root) for root in roots]
        self._folders: dict[str, dict[str, None]] = {}
        for key, source in sources.items():
            self._note_folders(module_of(key), source)

    def _note_folders(self, name: str, source: Source) -> None:
        folder = Path(source.path).parent
        package = name if source.is_package else name.rpartition(".")[0]
        while package != PACKAGE:
            self._folders.setdefault(package, {})[str(folder)] = None
            package, folder = package.rpartition(".")[0], folder.parent

    def import_provider(self, name: str) -> None:
        """Imports the files that build this provider, which its blocks need not import."""
        builder = re.compile(
            rb"""ProviderBuilder\(\s*(name=)?(["']%b["']|ProviderName\.%b\b)"""
            % (re.escape(name).encode(), re.escape(name.upper()).encode())
        )
        for key, source in self.sources.items():
            if not source.broken and builder.search(source.text):
                with suppress(Exception, SystemExit):  # Discovery reports it for that file.
                    load_module(key)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if not in_package(name) or name == BASE:
            return None
        if name == PACKAGE:
            return self._package_spec()
        if source := self.sources.get(name):
            spec = ModuleSpec(name, _Loader(name, source, self.watcher), origin=source.path)
            spec.has_location = True
        elif name in self._folders:
            # The folder is treated as if it had an empty `__init__.py`, which lets
            # `importlib.resources` find its files.
            empty = Source(str(Path(next(iter(self._folders[name])), "__init__.py")), b"", True)
            spec = ModuleSpec(name, _Loader(name, empty, nullcontext))
        else:
            return self._from_disk(name, path)
        if name in self._folders:
            spec.submodule_search_locations = list(self._folders[name])
        return spec

    def _package_spec(self) -> ModuleSpec:
        inits = {key: source for key, source in self.sources.items() if is_init(key)}
        spec = ModuleSpec(PACKAGE, _PackageLoader(self, inits))
        spec.submodule_search_locations = [str(top) for top in self.tops]
        return spec

    def _from_disk(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """Finds a module that discovery does not read, such as a test helper or an extension."""
        spec = PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return spec
        file = Path(spec.loader.path)
        source = Source(str(file), self._text_of(file, name), file.stem == "__init__")
        spec.loader = _Loader(name, source, nullcontext)
        return spec

    def _text_of(self, file: Path, name: str) -> bytes:
        real = os.path.realpath(file)
        for source in self.sources.values():
            if os.path.realpath(source.path) == real:  # A link can give a module a second name.
                return source.text
        for root in self._walked:
            if root in file.parents and not any(map(is_passed_over, file.relative_to(root).parts)):
                raise ImportError(f"{file} was not among the files that were loaded", name=name)
        if file not in self.read_later:
            self.read_later[file] = file.read_bytes()
        return self.read_later[file]


class _Loader(SourceFileLoader):
    """Takes code from the snapshot, and writes no bytecode. Data files come from the disk."""

    def __init__(self, key: str, source: Source, watcher: Watcher) -> None:
        super().__init__(module_of(key), source.path)
        self._key = key
        self._source = source
        self._watcher = watcher

    def get_source(self, fullname: str) -> str:
        return decode_source(self._source.text)

    def get_code(self, fullname: str) -> CodeType:
        code = compile(self._source.text, self.path, "exec", dont_inherit=True)
        # The text compiled, so only a comment is undecodable.
        with suppress(SyntaxError, UnicodeError):
            lines = io.StringIO(self.get_source(fullname)).readlines()
            # With no modification time, linecache never compares the entry with the disk.
            linecache.cache[self.path] = (len(self._source.text), None, lines, self.path)
        return code

    def exec_module(self, module: ModuleType) -> None:
        if self._source.fatal:
            raise FatalImport(self._source.fatal)
        with self._watcher(self._key):
            exec(self.get_code(self.name), vars(module))


class _PackageLoader(SourceFileLoader):
    """Builds `backend.blocks` itself, which survives a failing `__init__.py`."""

    def __init__(self, finder: _Finder, inits: dict[str, Source]) -> None:
        super().__init__(PACKAGE, str(Path(*finder.tops[:1], "__init__.py")))
        self._finder = finder
        self._inits = inits

    def get_source(self, fullname: str) -> str:
        return next((decode_source(source.text) for source in self._inits.values()), "")

    def exec_module(self, module: ModuleType) -> None:
        lookups = {"get_block": lookup.get_block, "get_blocks": lookup.get_blocks}
        vars(module).update(lookups)
        for key, source in self._inits.items():
            module.__file__ = source.path
            try:
                _Loader(key, source, self._finder.watcher).exec_module(module)
            except BaseException as error:
                if not _is_autogpt_discovery(source, error):
                    self._finder.init_errors[key] = error
                vars(module).update(lookups)
            # An `__init__.py` beside a `_base.py` is AutoGPT's. Its own `get_block` and
            # `get_blocks` give up at the first module that fails, so ours replace them.
            if Path(source.path).with_name("_base.py").exists():
                vars(module).update(lookups)


def _is_autogpt_discovery(init: Source, error: BaseException) -> bool:
    """Returns whether AutoGPT's own `__init__.py` failed for lack of the platform.

    That does no harm, because the file only finds blocks, which the host does itself.
    """
    return (
        isinstance(error, ImportError)
        and compat.is_platform_module(error.name or "")
        and re.search(rb"(?m)^(def )?get_blocks\b", init.text) is not None
    )
