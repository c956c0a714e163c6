"""The names of block modules, which are also the keys of `Catalog.sources`."""

from pathlib import PurePath

from blockhost.model.text import printable

PACKAGE = "backend.blocks"
BASE = f"{PACKAGE}._base"

# Any other character can be imported, although not written in an import statement.
_ESCAPES = str.maketrans({".": "%2E", "#": "%23", "%": "%25"})


def module_name(relative: PurePath) -> str:
    parts = relative.parent.parts
    if relative.stem != "__init__":
        parts += (relative.stem,)
    name = ".".join([PACKAGE, *(part.translate(_ESCAPES) for part in parts)])
    # A file name that is not UTF-8 has lone surrogates, which pydantic refuses in a module name.
    return printable(name)


def init_key(position: int) -> str:
    """Each path may have a top-level `__init__.py`. All of them run in the one package."""
    return f"{PACKAGE}#{position}"


def is_init(key: str) -> bool:
    return "#" in key


def module_of(key: str) -> str:
    return key.partition("#")[0]


def in_package(name: str) -> bool:
    return name == PACKAGE or name.startswith(f"{PACKAGE}.")
