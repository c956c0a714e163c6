"""The names of block modules, which are also the keys of `Catalog.sources`."""

from pathlib import PurePath

from blockhost.model.text import printable

PACKAGE = "backend.blocks"
BASE = f"{PACKAGE}._base"

# These have a meaning in a key. `importlib` accepts every other character in a name.
_ESCAPES = str.maketrans({".": "%2E", "#": "%23", "%": "%25"})


def module_name(relative: PurePath) -> str:
    """Returns the name of the module in a file, given the file's path below a block folder."""
    parts = relative.parent.parts
    if relative.stem != "__init__":
        parts += (relative.stem,)
    name = ".".join([PACKAGE, *(part.translate(_ESCAPES) for part in parts)])
    # A file name that is not UTF-8 has lone surrogates, which pydantic refuses in a module name.
    return printable(name)


def init_key(position: int) -> str:
    """Returns the key of one path's top-level `__init__.py`.

    Each path may have such a file, and all of them are executed in the one package.
    """
    return f"{PACKAGE}#{position}"


def is_init(key: str) -> bool:
    """Returns whether the key is that of a top-level `__init__.py`."""
    return "#" in key


def module_of(key: str) -> str:
    return key.partition("#")[0]


def in_package(name: str) -> bool:
    return name == PACKAGE or name.startswith(f"{PACKAGE}.")
