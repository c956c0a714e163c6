"""Starts the host's files when they are first needed, so that other hosts import none of that."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from blockhost.host.settings import FileSettings
from blockhost.model.catalog import BlockDescription
from blockhost.model.run import Input

if TYPE_CHECKING:
    from blockhost.host.files.service import Files


class LazyFiles:
    def __init__(self, settings: FileSettings, is_draining: Callable[[], bool]) -> None:
        self._settings, self._is_draining = settings, is_draining
        self._files: Files | None = None
        # Files from another host, or from an earlier one, have to expire here too.
        if settings.store_url or os.path.isdir(settings.lasting_folder or ""):
            self()

    def __call__(self) -> "Files":
        if self._files is None:
            from blockhost.host.files.service import Files

            self._files = Files(self._settings, self._is_draining)
        return self._files

    @property
    def transfers(self) -> int:
        """The uploads and downloads in progress."""
        return self._files.transfers if self._files else 0

    def hold(self, block: BlockDescription, inputs: Sequence[Input]) -> Callable[[], None] | None:
        """Keeps the files that these inputs name, until the function that it returns is called."""
        return self._files.waiting.add(block, inputs) if self._files else None

    def close(self) -> None:
        if self._files:
            self._files.close()
