"""Folders for files that no front looks after, each of which lasts as long as its object."""

import os
import tempfile
import weakref
from pathlib import Path

from blockhost.process import scratch

_parents: dict[tuple[int, Path], scratch.ProcessFolder] = {}


class TemporaryFolder:
    def __init__(self) -> None:
        key = (os.getpid(), scratch.scratch_root())
        if key not in _parents:
            parent = _parents[key] = scratch.ProcessFolder(key[1])
            weakref.finalize(parent, parent.remove)
        self.path = Path(tempfile.mkdtemp(dir=_parents[key].path()))
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked process has a copy of the object, but not of the folder.
        scratch.remove_tree(path)
