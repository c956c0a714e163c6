"""Maps the files below the given paths onto modules of `backend.blocks`, and reads them."""

import codecs
import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, field

from blockhost._errors import ConfigError
from blockhost._resources import starter_blocks
from blockhost.model.catalog import LoadFailure, Source
from blockhost.model.module_names import BASE, PACKAGE, init_key, is_init, module_name
from blockhost.model.static_imports import imported_names

_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages", "test", "tests"}
_SKIPPED_FILES = {"__main__.py", "conftest.py", "tests.py"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def resolve_roots(paths: Sequence[str]) -> list[str]:
    """Returns absolute paths. Links are not resolved, since a deployment may repoint them."""
    roots = [os.path.abspath(path) for path in paths] or [str(starter_blocks())]
    for root in roots:
        if not os.path.exists(root):
            raise ConfigError(f"{root} does not exist", "give a folder of blocks or a .py file")
        if not os.path.isdir(root) and not (root.endswith(".py") and os.path.isfile(root)):
            raise ConfigError(
                f"{root} is neither a folder nor a .py file", "give the folder that holds it"
            )
    return list(dict.fromkeys(roots))


def package_folder(root: str) -> Path:
    """Returns the folder that becomes the package `backend.blocks` for this path."""
    path = Path(root)
    # A path inside a real `backend/blocks` keeps the module names that its files import.
    for folder in (path, *path.parents):
        if folder.parts[-2:] == ("backend", "blocks"):
            return folder
    return path.parent if path.suffix == ".py" and not path.is_dir() else path


def snapshot(
    roots: list[str], skipped: Sequence[str] = ()
) -> tuple[dict[str, Source], list[LoadFailure]]:
    """Reads every module. Returns them, and a failure for each file that could not be read.

    `skipped` holds the real paths of files and folders to leave out.
    """
    found = _locate(roots, skipped)
    sources = {}
    for key, path in found.files.items():
        try:
            text = _read(path)
        except OSError as error:
            found.fail(path, f"cannot be read: {error.strerror}")
            continue
        sources[key] = Source(str(path), text, path.stem == "__init__", key not in found.unlisted)
    return sources, found.failures


def fingerprint(paths: Sequence[str], skipped: Sequence[str] = ()) -> object:
    """Returns a value that changes when a block file is edited, added or removed."""
    try:
        found = _locate(resolve_roots(paths), skipped)
    except ConfigError as error:
        return error.message
    return {str(path): _stamp(path) for path in found.files.values()}, found.failures


def is_passed_over(name: str) -> bool:
    """Returns whether the search for block files skips a file or folder of this name."""
    if name.endswith(".py"):
        is_test = name.startswith("test_") or name.endswith("_test.py")
        return name.startswith(".") or is_test or name in _SKIPPED_FILES
    return name.startswith(".") or name in _SKIPPED_FOLDERS


def _read(path: Path) -> bytes:
    text = path.read_bytes()
    # Windows PowerShell's `>` writes UTF-16, which Python cannot compile.
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return text.decode("utf-16", "replace").encode()
    return text


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class _Found(Struct):
    tops: list[Path]
    files: dict[str, Path] = field(default_factory=dict)
    unlisted: set[str] = field(default_factory=set)
    failures: list[LoadFailure] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)
    """The real paths visited, so that a link or an overlapping path adds nothing twice."""

    def fail(self, path: Path, message: str) -> None:
        self.failures.append(LoadFailure(str(path), 0, "", message))

    def is_new(self, path: Path) -> bool:
        real = os.path.realpath(path)
        new = real not in self.seen
        self.seen.add(real)
        return new

    def add(self, top: Path, path: Path) -> str:
        name = module_name(path.relative_to(top))
        key = init_key(self.tops.index(top)) if name == PACKAGE else name
        if key != BASE and self.files.setdefault(key, path) != path:
            raise _conflict(key, self.files[key], path)
        return key


def _conflict(name: str, first: Path, second: Path) -> ConfigError:
    return ConfigError(
        f"two paths provide the module {name}: {first} and {second}",
        "rename one of them, or give their common parent folder as the path",
    )


def _locate(roots: list[str], skipped: Sequence[str]) -> _Found:
    tops = {root: package_folder(root) for root in roots}
    found = _Found(list(dict.fromkeys(tops.values())), seen=set(skipped))
    # Outer paths come first, because they make the paths inside them redundant.
    for root in sorted(roots, key=lambda root: len(Path(root).parts)):
        if os.path.isdir(root):
            files = list(_walk(Path(root), found))
        else:
            files = [Path(root)] if found.is_new(Path(root)) else []
        for path in _unshadowed(files, found):
            found.add(tops[root], path)
    if any(Path(root) != top for root, top in tops.items()):
        _add_imported(found)
    _check_packages(found)
    found.files = dict(sorted(found.files.items()))
    return found


def _walk(root: Path, found: _Found) -> Iterator[Path]:
    # Links go last, so that a file is known by its own name and not by an alias.
    pending = deque([root])
    while pending:
        path = pending.popleft()
        if not found.is_new(path):
            continue
        if not os.path.isdir(path):
            yield path
            continue
        try:
            entries = _entries(path)
        except OSError as error:
            found.fail(path, f"cannot be read: {error.strerror}")
            continue
        for entry in entries:
            if entry.is_symlink():
                pending.append(entry)
            else:
                pending.appendleft(entry)


def _entries(folder: Path) -> list[Path]:
    entries = []
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if is_passed_over(name):
            continue
        if os.path.isdir(path):
            if not any(os.path.exists(path / mark) for mark in _ENVIRONMENT_MARKS):
                entries.append(path)
        # A dangling link is kept, so that it is reported. A pipe is left out, because reading it
        # would block.
        elif name.endswith(".py") and (os.path.isfile(path) or not os.path.exists(path)):
            entries.append(path)
    return entries


def _unshadowed(files: list[Path], found: _Found) -> Iterator[Path]:
    """Yields the files that Python could import, and reports those that are hidden.

    Within one path, a package hides `name.py`, and `name.py` hides a folder without `__init__.py`.
    """
    present = set(files)
    hidden = {path for path in files if path.with_suffix("") / "__init__.py" in present}
    stems = {path.with_suffix("") for path in present - hidden}
    for path in files:
        winner = next((f"{folder}.py" for folder in path.parents if folder in stems), None)
        if path in hidden or winner:
            winner = winner or str(path.with_suffix(""))
            found.fail(path, f"is hidden by {winner}, which has the same module name; rename one")
        else:
            yield path


def _add_imported(found: _Found) -> None:
    """Adds the modules that a single file, or a part of a package, imports from around it."""
    pending = list(found.files.items())
    while pending:
        key, path = pending.pop()
        try:
            text = _read(path)
        except OSError:
            continue
        top = max((top for top in found.tops if top in path.parents), key=lambda t: len(t.parts))
        for name in imported_names(key, text, path.stem == "__init__"):
            stem = top.joinpath(*name.split(".")[2:])
            candidates = [stem / "__init__.py"] + [Path(f"{stem}.py")] * (name != PACKAGE)
            needed = next(filter(os.path.isfile, candidates), None)
            if needed and name != BASE and needed not in found.files.values():
                added = found.add(top, needed)
                found.unlisted.add(added)
                pending.append((added, needed))


def _check_packages(found: _Found) -> None:
    """Refuses `name.py` in one path with a folder `name` of modules in another."""
    for key, path in found.files.items():
        parent = key.rpartition(".")[0]
        while not is_init(key) and parent != PACKAGE:
            other = found.files.get(parent)
            if other and other.stem != "__init__":
                raise _conflict(parent, other, path.parent)
            parent = parent.rpartition(".")[0]
