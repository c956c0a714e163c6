"""Opens the file that a file:// URL names, if it lies below a folder that the operator allows."""

import os
from collections.abc import Sequence
from io import FileIO
from pathlib import Path
from urllib.parse import unquote_to_bytes

from blockhost.model.text import excerpt
from blockhost.process.copying import open_regular
from blockhost.storage.files.errors import BadFile

# With O_PATH, a folder need not be readable to be passed through.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


def open_below(roots: Sequence[Path], url: str) -> tuple[FileIO, str]:
    """Returns the open file and its name. Raises BadFile."""
    shown = repr(excerpt(url))
    host, slash, rest = url[len("file://") :].partition("/")
    text = os.fsdecode(unquote_to_bytes(slash + rest))
    if host.lower() not in ("", "localhost") or not text or "\0" in text:
        raise BadFile(f"{shown} is not a local file's URL, which has the form file:///data/a.pdf")
    path = Path(os.path.realpath(text))
    # A root is resolved each time, because a link to a mounted volume may be moved.
    root = next((r for r in map(Path.resolve, roots) if r in path.parents), None)
    if root is None:
        # The caller must not learn whether anything exists outside the roots.
        raise BadFile(f"{shown} is not below a folder that the host allows with --file-root")
    try:
        return _open_without_links(root, path.relative_to(root)), Path(text).name
    except OSError as error:
        raise BadFile(f"cannot read {shown}: {error.strerror}") from None


def _open_without_links(root: Path, relative: Path) -> FileIO:
    """Opens a path step by step, since a folder may have become a link after it was resolved."""
    folder = os.open(root, _FOLDER)
    try:
        for name in relative.parts[:-1]:
            outer, folder = folder, os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
            os.close(outer)
        return open_regular(Path(relative.name), os.O_NOFOLLOW, folder)
    finally:
        os.close(folder)
