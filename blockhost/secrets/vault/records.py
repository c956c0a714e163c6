"""Converts credentials to and from the lines of a vault's plaintext."""

import json
from collections.abc import Iterable
from typing import Any

from blockhost.model.credentials import TYPES, Entry

to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Records:
    """Remembers its last conversion, so that the next one costs little for unchanged credentials.

    It converts one line at a time, so a thread that works on a large vault lets the event loop run
    between records. Threads may share it, because it only ever replaces the whole of its memory.
    """

    def __init__(self) -> None:
        self._known: list[tuple[str, Entry]] = []

    def lines_of(self, entries: Iterable[Entry]) -> list[str]:
        known = self._known  # This keeps the old entries alive, so that their ids stay theirs.
        lines = {id(entry): line for line, entry in known}
        self._known = pairs = [(lines.get(id(e)) or to_json(_record(e)), e) for e in entries]
        return [line for line, _ in pairs]

    def entries_of(self, lines: Iterable[str]) -> dict[str, Entry]:
        entries = dict(self._known)
        self._known = pairs = [(line, entries.get(line) or _entry(line)) for line in lines]
        return {entry.id: entry for _, entry in pairs}


def _record(entry: Entry) -> dict[str, Any]:
    record = {"id": entry.id, "provider": entry.provider, "type": entry.type, **entry.fields}
    if entry.title is not None:
        record["title"] = entry.title
    if entry.allowed_blocks:
        record["allowed_blocks"] = entry.allowed_blocks
    if entry.owner is not None:
        record["owner"] = entry.owner
    return record


def _entry(line: str) -> Entry:
    record = json.loads(line)
    if not isinstance(record, dict) or record["type"] not in TYPES:
        raise ValueError
    return Entry(
        id=record.pop("id"),
        provider=record.pop("provider"),
        type=record.pop("type"),
        title=record.pop("title", None),
        allowed_blocks=tuple(record.pop("allowed_blocks", ())),
        owner=record.pop("owner", None),
        fields=record,
    )
