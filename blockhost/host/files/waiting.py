"""Keeps a file from expiring while a run that names it is still waiting for its turn."""

import contextlib
import re
from collections.abc import Callable, Sequence

from blockhost.model.catalog import BlockDescription
from blockhost.model.files import REFERENCE, has_files
from blockhost.model.run import Input
from blockhost.storage.files.errors import NoSuchFile
from blockhost.storage.files.ledger import Ledger

_REFERENCE_IN_BYTES = re.compile(REFERENCE.pattern.encode())
# A search keeps the interpreter from the event loop, so a long text is searched in parts.
_PART, _OVERLAP = 1024 * 1024, 128


class WaitingInputs:
    """Inputs are searched for references only when a sweep is due, which most runs never see."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._takes_files: dict[str, bool] = {}
        self._unsearched: dict[object, Sequence[Input]] = {}
        self._open: set[object] = set()
        self._held: dict[object, list[str]] = {}

    def add(self, block: BlockDescription, inputs: Sequence[Input]) -> Callable[[], None] | None:
        """Holds the files that the inputs name, until the function that it returns is called."""
        if block.schema_digest not in self._takes_files:
            self._takes_files[block.schema_digest] = has_files(block.input_schema)
        if not self._takes_files[block.schema_digest]:
            return None
        key = object()
        self._open.add(key)
        self._unsearched[key] = inputs

        def remove() -> None:
            self._open.discard(key)
            self._unsearched.pop(key, None)

        return remove

    def hold_their_files(self) -> None:
        """Brings the ledger up to date. Only the sweep calls this, in its thread."""
        for key in self._held.keys() - self._open.copy():
            for ref in self._held.pop(key):
                self._ledger.release(ref)
        for key in list(self._unsearched):
            held = self._held[key] = []
            for ref in {ref for text in self._unsearched.pop(key, ()) for ref in _references(text)}:
                with contextlib.suppress(NoSuchFile):
                    self._ledger.hold(ref)
                    held.append(ref)


def _references(text: Input) -> list[str]:
    found = []
    for start in range(0, len(text), _PART):
        end = start + _PART + _OVERLAP
        if isinstance(text, str):
            found += REFERENCE.findall(text, start, end)
        else:
            found += [ref.decode() for ref in _REFERENCE_IN_BYTES.findall(text, start, end)]
    return found
