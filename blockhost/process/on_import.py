"""Changes a module once somebody else has imported it, so that we need not import it ourselves."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def on_import(name: str, change: Callable[[ModuleType], object]) -> None:
    """Calls `change` with the module now if it is loaded, and otherwise whenever it is executed."""
    if name in sys.modules:
        change(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, change))


class _Finder:
    def __init__(self, name: str, change: Callable[[ModuleType], object]) -> None:
        self._name, self._change = name, change

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        for later in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := later.find_spec(name, path, target):
                spec.loader = _Loader(spec.loader, self._change)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, own: Any, change: Callable[[ModuleType], object]) -> None:
        self._own, self._change = own, change

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._own
        self._own.exec_module(module)
        self._change(module)
