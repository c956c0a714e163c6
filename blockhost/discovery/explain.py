"""Turns what a block file raised into a load failure: file, line, cause and next step."""

import re
import sys
import traceback
from collections.abc import Collection
from pathlib import Path

from blockhost.compat.finder import explain_missing
from blockhost.discovery.importer import FatalImport
from blockhost.model.catalog import LoadFailure
from blockhost.model.module_names import BASE, PACKAGE, in_package
from blockhost.model.text import printable

_MAX_MESSAGE = 2000


class UnusableBlock(Exception):
    """A block that the host will not serve. The text is the whole explanation."""


def failure(path: str, line: int, block: str, message: str) -> LoadFailure:
    """Returns a load failure that is safe to send: bounded, and free of lone surrogates."""
    if len(message) > _MAX_MESSAGE:
        message = message[:_MAX_MESSAGE] + " ..."
    return LoadFailure(printable(path), line, printable(block), printable(message))


def explain(
    error: BaseException, path: str, block_files: Collection[str], block: str = "", line: int = 0
) -> LoadFailure:
    """Returns the load failure of the file `path`, or of a block in it.

    `line` is used if the traceback has no line in that file.
    """
    places = [
        (frame.f_code.co_filename, number or 0)
        for frame, number in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno or 0))
    elif isinstance(error, FatalImport):
        places.append((error.failure.path, error.failure.line))
    places = [place for place in places if place[0] in block_files]
    line = next((number for file, number in reversed(places) if file == path), line)
    culprit, culprit_line = places[-1] if places else (path, line)
    message = _cause(error, Path(culprit))
    if culprit != path:
        message = f"depends on {culprit}, line {culprit_line}: {message}"
    return failure(path, line, block, message)


def _cause(error: BaseException, file: Path) -> str:
    if isinstance(error, UnusableBlock):
        return str(error)
    if isinstance(error, FatalImport):
        return error.failure.message
    if isinstance(error, SyntaxError):
        return f"{type(error).__name__}: {error.msg}"
    if isinstance(error, SystemExit):
        return (
            f"called sys.exit({error.code!r}) while loading; "
            'put script code under `if __name__ == "__main__":`'
        )
    if isinstance(error, ImportError) and error.name:
        return _import_cause(error, error.name, file) or _text(error)
    return _text(error)


def _text(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _import_cause(error: ImportError, module: str, file: Path) -> str | None:
    if not isinstance(error, ModuleNotFoundError):
        wanted = _wanted_name(error)
        if wanted and module == BASE:
            return (
                f"{BASE} has no name {wanted!r}. That module always comes from blockhost; "
                "if you have a _base.py of your own, rename it"
            )
        return explain_missing(module, wanted) if wanted else None
    if in_package(module):
        return _missing_block_module(module, file)
    if reason := explain_missing(module):
        return reason
    return (
        f"needs the Python package that provides {module!r}, which is not installed "
        f"for {sys.executable}"
    )


def _wanted_name(error: ImportError) -> str | None:
    """Returns the name that a `from module import name` statement did not find."""
    if sys.version_info >= (3, 12):
        return error.name_from
    # Python 3.11 records that name only in the message.
    match = re.match(r"cannot import name '(\w+)'", str(error))
    return match[1] if match else None


def _missing_block_module(module: str, file: Path) -> str:
    relative = module.removeprefix(f"{PACKAGE}.")
    message = f"imports {module}, but no path has {relative.replace('.', '/')}.py"
    if folder := next((folder for folder in file.parents if folder.name == relative), None):
        message += f". Give the folder {folder.parent} as the path"
    return message
