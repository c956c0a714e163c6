"""Finds a module beside a block under its plain name, as `features` for `backend.blocks.features`.

A pickle that a script wrote uses that name, and so do modules that are shared with such a script.
Both names give the same module. A plain name is the last resort, so it hides nothing installed.
"""

import dis
import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from blockhost.model.catalog import Source
from blockhost.model.module_names import PACKAGE, in_package
from blockhost.model.static_imports import imported_roots

_IMPORT_STATEMENT = dis.opmap["IMPORT_NAME"]
_MACHINERY = ("importlib._bootstrap", "_frozen_importlib", __name__)


def install(tops: list[Path], sources: dict[str, Source]) -> None:
    """Installs the import hooks, and forgets the plain names of an earlier call."""
    for finder in [found for found in sys.meta_path if isinstance(found, _TopLevel | _Dotted)]:
        sys.meta_path.remove(finder)
        for name in [name for name in sys.modules if name.partition(".")[0] in finder.given]:
            del sys.modules[name]
    last = _TopLevel(tops, sources)
    sys.meta_path.append(last)
    sys.meta_path.insert(0, _Dotted(last.given))


class _TopLevel:
    """Finds a name without a dot, after every other finder has failed to."""

    def __init__(self, tops: list[Path], sources: dict[str, Source]) -> None:
        self._tops = tops
        self._sources = sources
        self.given: dict[str, list[str]] = {}
        """The full names that each plain name has been found to stand for."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if not name.isidentifier() or name in sys.stdlib_module_names:
            return None
        homes = self._homes(name)
        if not (homes and _may_import(homes)):
            return None
        self.given[name] = homes
        return _spec(name, homes)

    def _homes(self, name: str) -> list[str]:
        """Returns the full names of the modules and packages that have this plain name."""
        homes = {
            ".".join(parts[: index + 1])
            for parts in (key.split(".") for key in self._sources if name in key)
            for index in range(2, len(parts))
            if parts[index] == name
        }
        # If a path is a single file, the sources lack a neighbour that only a pickle names.
        files = [top / file for top in self._tops for file in (f"{name}.py", f"{name}/__init__.py")]
        if len(files := [file for file in files if file.is_file()]) > 1:
            raise ImportError(
                f"{name!r} could be {files[0]} or {files[1]}; "
                "rename one of them, or give their common parent folder as the path"
            )
        homes.update([f"{PACKAGE}.{name}"] if files else ())
        return sorted(home for home in homes if not self._wraps_library(home, name))

    def _wraps_library(self, home: str, name: str) -> bool:
        """Returns whether the module is named after a library that it needs, as `openai.py` is.

        Importing that library must fail while it is not installed. An ordinary package may import
        its own name too, so a folder counts only if it uses the block API.
        """
        own = {key: item for key, item in self._sources.items() if f"{key}.".startswith(f"{home}.")}
        is_file = home in own and not own[home].is_package
        imported = {root for source in own.values() for root in imported_roots(source.text)}
        return name in imported and (is_file or not imported.isdisjoint(("backend", "blockhost")))


def _may_import(homes: list[str]) -> bool:
    """Returns whether the import in progress comes from a block file nearby, or from a pickle.

    A library that looks for an optional dependency must not find a block's file instead.
    """
    frames = [frame for frame in _stack() if not _module_of(frame).startswith(_MACHINERY)]
    direct = [frame for frame in frames if _module_of(frame) not in ("importlib", "importlib.util")]
    if not direct:
        return False
    caller = direct[0]
    # An unpickler calls `__import__`, and so uses neither a statement nor `importlib`.
    is_unpickler = (
        caller is frames[0] and caller.f_code.co_code[caller.f_lasti] != _IMPORT_STATEMENT
    )
    return is_unpickler or _nearest(homes, caller) is not None


def _stack() -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _nearest(homes: list[str], frame: FrameType) -> str | None:
    """Returns the home that is beside the frame's block file, or else closest above it."""
    module = _module_of(frame)
    near = [home for home in homes if f"{module}.".startswith(home.rpartition(".")[0] + ".")]
    return max(near, key=len, default=None) if in_package(module) else None


class _Dotted:
    """Finds `package.module` below a plain name, before Python would read a copy from the disk."""

    def __init__(self, given: dict[str, list[str]]) -> None:
        self.given = given

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        if not rest or top not in self.given:
            return None
        homes = self.given[top]
        if len(homes) == 1 and not importlib.util.find_spec(f"{homes[0]}.{rest}"):
            return None
        return _spec(name, homes)


def _spec(name: str, homes: list[str]) -> ModuleSpec:
    # Its base class would be `importlib.abc.Loader`, if that did not import `tempfile` and more.
    loader: Any = _Loader(homes)
    return ModuleSpec(name, loader)


class _Loader:
    def __init__(self, homes: list[str]) -> None:
        self._homes = homes

    def create_module(self, spec: ModuleSpec) -> None:
        # The module is imported before Python lists an empty one, which a cycle would find.
        if len(self._homes) == 1:
            self._module = _import_below(self._homes[0], spec.name)
        else:
            self._module = _Namesakes(spec.name, self._homes)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._module


def _import_below(home: str, plain_name: str) -> ModuleType:
    return importlib.import_module(f"{home.rpartition('.')[0]}.{plain_name}")


class _Namesakes(ModuleType):
    """Stands for modules of one name in several folders. Each block file sees the nearest one."""

    def __init__(self, name: str, homes: list[str]) -> None:
        super().__init__(name)
        vars(self).update(__path__=[], __homes__=homes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__all__":
            raise AttributeError(name)
        module = self.__chosen()
        if name == "__all__":
            return getattr(module, name, [key for key in vars(module) if not key.startswith("_")])
        return getattr(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Python sets each submodule on its package, and that is the same for every folder.
        if name.startswith("__") or isinstance(value, _Namesakes):
            super().__setattr__(name, value)
        else:
            setattr(self.__chosen(), name, value)

    def __chosen(self) -> ModuleType:
        for frame in _stack():
            if home := _nearest(self.__homes__, frame):
                return _import_below(home, self.__name__)
        raise AttributeError(f"no block file is using {self!r}")

    def __repr__(self) -> str:
        # pickle replaces the text of an AttributeError with one that shows the module.
        return (
            f"<module {self.__name__!r}, which could be {' or '.join(self.__homes__)}; "
            "use it, or load the pickle, from a function in a file beside the one you mean>"
        )
