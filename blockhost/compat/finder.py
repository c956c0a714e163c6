"""Makes the names in `table.py` importable, even if the user has a `backend` package too."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from blockhost.compat.table import MODULES, REPLACED, STAND_INS
from blockhost.model.module_names import PACKAGE
from blockhost.model.suggestions import close_matches

_OLD_ROOT = "autogpt_server"
_PLATFORM_ROOTS = {"backend", "autogpt_libs", _OLD_ROOT, "prisma"}


def _with_packages(modules: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    complete = dict(modules)
    for name in modules:
        while name := name.rpartition(".")[0]:
            complete.setdefault(name, {})
    return complete


_BACKEND = _with_packages(MODULES)
del _BACKEND[PACKAGE]  # It holds the user's files. Only `_base` inside it is ours.
_ELSEWHERE = _with_packages(STAND_INS) | {
    _OLD_ROOT + name.removeprefix("backend"): names
    for name, names in _BACKEND.items()
    if not name.startswith(PACKAGE)
}
_NAMES = _BACKEND | _ELSEWHERE
_PARENTS = {name.rpartition(".")[0] for name in _NAMES}


def install(own_folders: Sequence[Path] = ()) -> None:
    """Installs the import hooks.

    `own_folders` are searched for the user's own `backend` package if the import path has none.
    """
    sys.meta_path[:] = [item for item in sys.meta_path if not isinstance(item, _First | _Last)]
    sys.meta_path.insert(0, _First(own_folders))
    sys.meta_path.append(_Last())
    for name in _BACKEND.keys() & sys.modules.keys():
        _add_names(sys.modules[name])


def is_platform_module(module: str) -> bool:
    return module.partition(".")[0] in _PLATFORM_ROOTS and not module.startswith(PACKAGE)


def explain_missing(module: str, name: str = "") -> str | None:
    """Returns why one of AutoGPT's modules or names is absent, or None for any other module."""
    wanted = f"{module}.{name}" if name else module
    root = module.partition(".")[0]
    if not is_platform_module(module) or (name and module not in _NAMES):
        return None
    if wanted in REPLACED:
        return f"{wanted} was removed from AutoGPT's block API: {REPLACED[wanted]}"
    message = f"{wanted} needs the AutoGPT platform itself; blockhost does not provide it"
    if root == "backend" and getattr(sys.modules.get(root), "__path__", None):
        message += ", and neither does your own backend package"
    parent, _, last = wanted.rpartition(".")
    known = [f"{holder}.{last}" for holder, names in _BACKEND.items() if last in names]
    children = [child.rpartition(".")[2] for child in _NAMES if child.rpartition(".")[0] == parent]
    near = close_matches(last, [*_NAMES.get(parent, ()), *children], 1, 0.85)
    if name and known:
        return f"{module} has no name {name!r}; import {known[0]}"
    return f"{message}. Did you mean {parent}.{near[0]}?" if near else message


class _First:
    """Finds the table's modules before the import path is searched, so that blocks get ours."""

    def __init__(self, own_folders: Sequence[Path]) -> None:
        self._own_folders = own_folders

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name not in _BACKEND:
            return None
        own = None
        if name == "backend":
            own = self._own_root()
        elif not name.startswith(PACKAGE):
            own = PathFinder.find_spec(name, path)
        if own and own.loader:
            own.loader = _Loader(own.loader)  # type: ignore[assignment]
            return own
        spec = _spec(name)
        if own:  # The user's module is a folder with no `__init__.py`.
            spec.submodule_search_locations = list(own.submodule_search_locations or ())
        return spec

    def _own_root(self) -> ModuleSpec | None:
        others = [item for item in sys.meta_path if not isinstance(item, _First | _Last)]
        specs = [item.find_spec("backend", None) for item in others if hasattr(item, "find_spec")]
        specs += [
            PathFinder.find_spec("backend", [str(folder.parent)]) for folder in self._own_folders
        ]
        found = [spec for spec in specs if spec and not _is_autogpt(spec)]
        # As in Python, a real package wins over a folder that merely has the name.
        return min(found, key=lambda spec: spec.loader is None, default=None)


class _Last:
    """Provides a stand-in, or an explanation, for a module that no other finder has found."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name in _ELSEWHERE:
            return _spec(name)
        # A block may import inside `run`, where no load failure would explain it.
        if name.startswith("backend.") and (reason := explain_missing(name)):
            raise ModuleNotFoundError(reason, name=name)
        return None


def _is_autogpt(spec: ModuleSpec) -> bool:
    """Returns whether this is AutoGPT's own package, which cannot work without its services."""
    return any(
        Path(folder, "data", "block.py").exists() and Path(folder, "data", "model.py").exists()
        for folder in spec.submodule_search_locations or ()
    )


def _spec(name: str) -> ModuleSpec:
    loader: Any = _Loader(None)
    return ModuleSpec(name, loader, origin="blockhost", is_package=name in _PARENTS)


class _Loader:
    def __init__(self, own: Any) -> None:
        self._own = own

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves the making of the module to Python."""

    def exec_module(self, module: ModuleType) -> None:
        if self._own and module.__spec__:
            module.__loader__ = module.__spec__.loader = self._own
            self._own.exec_module(module)
        else:
            vars(module)["__all__"] = list(_NAMES[module.__name__])
        _add_names(module)


def _add_names(module: ModuleType) -> None:
    """Adds the table's names to a module, unless it defines them. Each is imported on first use."""
    namespace, names = vars(module), _NAMES[module.__name__]
    if namespace.setdefault("__blockhost_names__", None) is not None:
        return
    namespace["__blockhost_names__"] = names
    own_getattr = namespace.get("__getattr__")

    def __getattr__(name: str) -> Any:
        child = f"{module.__name__}.{name}"
        if name in names:
            home, _, attribute = names[name].partition(":")
            value: Any = importlib.import_module(home)
            return namespace.setdefault(name, getattr(value, attribute) if attribute else value)
        if child in _NAMES or child == PACKAGE:
            return importlib.import_module(child)
        if own_getattr:
            return own_getattr(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    namespace["__getattr__"] = __getattr__
    namespace.setdefault("__dir__", lambda: sorted({*namespace, *names}))
    if module.__name__ in _PARENTS:
        namespace.setdefault("__path__", [])
