"""Decides which of discovery's children examines which file.

Files that share a module of the block folders form a group, which one child examines in order. A
group goes where its libraries are already loaded, and a slow library is loaded by one child only.
"""

import math
from collections import defaultdict

from blockhost.discovery.interference import Interference
from blockhost.discovery.probe_link import ProbeLink
from blockhost.discovery.reports import Findings
from blockhost.model.catalog import Source
from blockhost.model.static_imports import imported_libraries, named_modules
from blockhost.process.cpus import usable_cpus, usable_memory

_MAX_CHILDREN = 8
# Nothing tells beforehand what a library will load, and torch alone takes about half of this.
_BYTES_FOR_A_CHILD = 2**30
# A child leaves a group to another that has already spent this long on the group's libraries.
_SLOW_LIBRARY_SECONDS = 0.5


def affordable_children() -> int:
    """Returns how many children the CPUs and the memory allow."""
    return max(1, min(usable_cpus(), usable_memory() // _BYTES_FOR_A_CHILD, _MAX_CHILDREN))


class _Group:
    def __init__(self, key: str) -> None:
        self.keys = {key}
        self.libraries: set[str] = set()
        self.owner: ProbeLink | None = None


class Division:
    """Takes over from a first child that has been given the start of `keys`, in order."""

    def __init__(self, sources: dict[str, Source], keys: list[str], first: ProbeLink) -> None:
        self.links = [first]
        self.first_is_in_order = True
        """Whether the first child has done just what it would have done alone."""
        self._sources = sources
        self._keys = keys
        self._waiting = keys[len(first.done) + (first.key is not None) :]
        self._unread = list(sources)
        self._groups = {key: _Group(key) for key in sources}
        self._loaded: dict[ProbeLink | None, set[str]] = defaultdict(set)
        """The libraries that each child has, or is about to import."""
        self._seconds: dict[str, float] = {}
        """The time that each library took to import."""
        self._interference = Interference(sources)
        for findings in first.done:
            self.note(first, findings)

    @property
    def is_finished(self) -> bool:
        return not self._waiting

    @property
    def is_in_doubt(self) -> bool:
        """Whether the result might differ from that of a single child."""
        return self._interference.is_possible

    def read_a_file(self) -> bool:
        """Sorts one more file into its group. Returns False if all have been sorted.

        Parsing hundreds of files takes a while, and the first child must be kept busy meanwhile.
        """
        if not self._unread:
            return False
        key = self._unread.pop()
        group = self._groups[key]
        group.libraries |= imported_libraries(self._sources[key].text)
        for other in {self._groups[name] for name in named_modules(key, self._sources)} - {group}:
            group.keys |= other.keys
            group.libraries |= other.libraries
            self._groups.update(dict.fromkeys(other.keys, group))
        if not self._unread:
            for begun in self._keys[: len(self._keys) - len(self._waiting)]:
                self._assign(begun, self.links[0])
        return True

    def note(self, link: ProbeLink, findings: Findings) -> None:
        """Learns from a file that a child has finished."""
        self._loaded[link].update(findings.effects.libraries)
        # A library that the file names and did not load is imported in a function, or is missing.
        named = imported_libraries(self._sources[findings.key].text)
        for library, seconds in (dict.fromkeys(named, 0.0) | findings.effects.libraries).items():
            self._seconds[library] = max(seconds, self._seconds.get(library, 0))
        self._interference.note(findings, in_order=link is self.links[0] and self.first_is_in_order)

    def has_work_for_another(self) -> bool:
        return all(link.key for link in self.links) and self._choose(None) is not None

    def next_for(self, link: ProbeLink) -> str | None:
        """Returns the file that an idle child is to examine next, or None if none suits it."""
        if not self._waiting:
            return None
        is_first = link is self.links[0]
        key = self._waiting[0] if self._unread else self._choose(link)
        if (
            key is None
            and is_first
            and not any(each.key or self._choose(each) for each in self.links)
        ):
            # A group may need the slow libraries of two children.
            key = next((key for key in self._waiting if self._groups[key].owner is None), None)
        if key is None:
            return None
        if is_first and key != self._keys[len(link.done)]:
            self.first_is_in_order = False
        self._waiting.remove(key)
        if not self._unread:
            self._assign(key, link)
        return key

    def _assign(self, key: str, link: ProbeLink) -> None:
        self._groups[key].owner = link
        self._loaded[link] |= self._groups[key].libraries

    def _choose(self, link: ProbeLink | None) -> str | None:
        """Returns the next file of the group for which this child would repeat the least work."""
        elsewhere = set().union(*self._loaded.values()) - self._loaded[link]
        best, least = None, _SLOW_LIBRARY_SECONDS
        for key in self._waiting if link is self.links[0] else reversed(self._waiting):
            group = self._groups[key]
            if group.owner is None:
                repeated = group.libraries & elsewhere
                seconds = sum(self._seconds.get(library, math.inf) for library in repeated)
            else:
                seconds = 0 if group.owner is link else math.inf
            if seconds < least:
                best, least = group, seconds
            if not least:
                break
        return next(key for key in self._waiting if key in best.keys) if best else None
