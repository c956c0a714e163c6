"""Finds what is left of a secret in text that was shortened or wrapped.

Each function returns spans, as pairs of a start and an end.
"""

import functools
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import accumulate, islice
from operator import itemgetter

from blockhost.model.secret_spellings import base64_cores, usual_spellings

Span = tuple[int, int]

WINDOW = 8
"""No shorter piece is looked for."""

# A shorter piece with nothing to mark it as one is often just a word, such as "password".
_LEAST_UNMARKED = 12
# Any piece of that length holds a whole window that begins at a multiple of this.
_STRIDE = _LEAST_UNMARKED - WINDOW + 1
# Keys of one provider begin alike, and an output may well mention "sk-ant-api03-...".
_LEAST_START_IN_OUTPUT = 14
# These bound the work for one text. No log line or error keeps more than so much of either end.
_MOST_SECRET_CHARACTERS, _SEARCHED_AT_EACH_END = 4096, 64 * 1024
_SHORT_TEXT, _SHORT_LINE, _MOST_PLACES = 1024, 256, 8
# A set of windows is quicker to search than a string, but takes time to make and memory to keep.
_SEARCHES_FOR_A_SET, _MOST_KEPT_WINDOWS = 8, 1024

_CUT = re.compile(r"\s?[\[(<]?(?:\.\.\.+|…)[\])>]?\s?")
_VALUE_GOES_ON = re.compile(r"""(?:\.\.\.|…)[^\s'"`.,;)\]]""")
# A line break, which may be escaped or be a soft one of quoted-printable, and any indentation.
_BREAK = r"=?(?:\r?\n|(?:\\{1,2}r)?\\{1,2}n)[ \t]*+"
_WRAPPED = re.compile(rf"(?<![\w+/-])[\w+/-]++(?:{_BREAK}[\w+/-]++)*+={{0,2}}", re.ASCII)
_LINE = re.compile(rf"(?:{_BREAK})?([\w+/-]+)", re.ASCII)


def has_cut(text: str) -> bool:
    return "..." in text or "…" in text


def beside_cuts(text: str, form: str, in_output: bool) -> Iterator[Span]:
    """Yields each start of `form` that "..." follows, and each end of it that follows "...".

    That is how pydantic, reprlib, pandas and the host's own messages shorten a long value.
    """
    head, tail = form[:WINDOW], form[-WINDOW:]
    if head not in text and tail not in text:
        return
    edges = [0, *(edge for cut in _CUT.finditer(text) for edge in cut.span()), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if end < len(text):
            is_sure = not in_output or _VALUE_GOES_ON.match(text, end)
            for at in islice(_places(text, head, max(start, end - len(form)), end), _MOST_PLACES):
                if (is_sure or end - at >= _LEAST_START_IN_OUTPUT) and form.startswith(
                    text[at:end]
                ):
                    yield at, end
        if start:
            for at in islice(_places(text, tail, start, min(end, start + len(form))), _MOST_PLACES):
                if form.endswith(text[start : at + WINDOW]):
                    yield start, at + WINDOW


def in_wrapped_lines(text: str, cores: Sequence[str]) -> Iterator[Span]:
    """Yields the lines of base64, in either alphabet, that hold one of the cores between them."""
    shortest = min(map(len, cores))
    for run in _WRAPPED.finditer(text):
        if run.end() - run.start() < shortest:
            continue
        lines = list(_LINE.finditer(text, *run.span()))
        joined = "".join(line[1] for line in lines)
        ends = list(accumulate(len(line[1]) for line in lines))
        for core in cores:
            for at in _places(joined, core):
                first, last = bisect_right(ends, at), bisect_left(ends, at + len(core))
                yield from (line.span(1) for line in lines[first : last + 1])


class Pieces:
    """Finds any piece of a few secrets, wherever it was cut. It suits logs and errors only.

    A piece may be innocent, like the host name in a database URL, and must not spoil an output.
    """

    def __init__(self, secrets: tuple[str, ...]) -> None:
        written, encoded, room = [], [], _MOST_SECRET_CHARACTERS
        for secret in sorted((each for each in secrets if len(each) >= WINDOW), key=len):
            half = room // 2
            if half < WINDOW:
                break
            for part in [secret] if len(secret) <= room else [secret[:half], secret[-half:]]:
                written += usual_spellings(part)
                encoded += base64_cores(part.encode("utf-8", "surrogatepass"))
            room -= len(secret)
        self._known = "\0".join(written + encoded)
        self._base64_begins = sum(len(form) + 1 for form in written)

        self._windows: frozenset[str] | None = None
        self._searches = 0

    def spans(self, text: str) -> list[Span]:
        if not self._known or len(text) < WINDOW:
            return []
        self._searches += 1
        known = self._windows
        if known is None and (len(text) > _SHORT_TEXT or self._searches == _SEARCHES_FOR_A_SET):
            known = frozenset(self._known[at : at + WINDOW] for at in range(len(self._known)))
            if len(known) <= _MOST_KEPT_WINDOWS:
                self._windows = known
        if known and len(text) <= _SHORT_LINE and known.isdisjoint(_windows_of(len(text))(text)):
            return []
        return list(self._spans(text, known or self._known))

    def _spans(self, text: str, known: Container[str]) -> Iterator[Span]:
        last, covered = len(text) - WINDOW, 0
        middle = min(last, _SEARCHED_AT_EACH_END)
        rest = range(max(middle, last - _SEARCHED_AT_EACH_END), last, _STRIDE)
        # Logs are handled by the line, so a piece of wrapped base64 is at the start or the end.
        for at in (*range(0, middle, _STRIDE), *rest, last):
            is_new = text[at : at + WINDOW] in known and at + WINDOW > covered
            if is_new and (span := self._grown(text, at)):
                covered = span[1]
                yield span

    def _grown(self, text: str, at: int) -> Span | None:
        """Returns the longest piece that holds the window at this place, if it is long enough."""
        known, found = self._known, []
        for place in islice(_places(known, text[at : at + WINDOW]), _MOST_PLACES):
            start, end, shift = at, at + WINDOW, place - at
            while min(start, start + shift) > 0 and text[start - 1] == known[start + shift - 1]:
                start -= 1
            while end < len(text) and known.startswith(text[end], end + shift):
                end += 1
            if end - start >= _LEAST_UNMARKED or place >= self._base64_begins:
                found.append((start, end))
        return max(found, key=lambda span: span[1] - span[0], default=None)


pieces_of = functools.lru_cache(maxsize=256)(Pieces)


@functools.cache
def _windows_of(length: int) -> Callable[[str], tuple[str, ...]]:
    """Returns a function that cuts a text of this length into the windows that are looked up."""
    last = length - WINDOW
    return itemgetter(*(slice(at, at + WINDOW) for at in (0, *range(_STRIDE, last, _STRIDE), last)))


def _places(text: str, part: str, start: int = 0, end: int | None = None) -> Iterator[int]:
    at = text.find(part, start, end)
    while at >= 0:
        yield at
        at = text.find(part, at + len(part), end)
