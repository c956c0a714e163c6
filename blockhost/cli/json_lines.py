"""Splits a file of JSON values into inputs. Each stays text, so that no digit changes."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TextIO

from blockhost._errors import ConfigError
from blockhost.cli.pasted import SCANNER, likely_mistake, unwrapped, without_comments

Line = tuple[int, str]  # The line on which an input starts, and its text.

_SPACE = re.compile(r"[ \t\r\n]*")
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*[{\]]")


def inputs_of(file: TextIO, what: str = "the batch") -> Iterator[Line]:
    """Yields each line of JSON Lines, each item of an array, or each of several indented objects.

    Only JSON Lines are read as they are needed, and only there does a bad input spare the others.
    Errors call the file `what`.
    """
    head: list[str] = []
    start: list[Line] = []
    while len(start) < 2 and (line := file.readline()):
        head.append(line)
        start += _telling_lines([line])
    if start and start[0][1].startswith("{") and not _is_indented_object(start):
        return _lines(chain(head, file))
    text = unwrapped("".join(chain(head, file)).replace("\n\ufeff", "\n"))
    start = _telling_lines(text.split("\n"))
    is_array = _ARRAY_OF_OBJECTS.match(text.lstrip())
    if is_array or _is_indented_object(start):
        return iter(_values(text, what))
    return _lines(text.split("\n"))


def _lines(lines: Iterable[str]) -> Iterator[Line]:
    for number, line in enumerate(lines, 1):
        # Files that were joined with `cat` have a byte order mark in the middle.
        if text := without_comments(line.lstrip("\ufeff")).strip():
            yield number, text


def _telling_lines(lines: Iterable[str]) -> list[Line]:
    """Returns the first two lines that show a file's layout. `{}` is the same in every layout."""
    return list(islice((line for line in _lines(lines) if line[1] != "{}"), 2))


def _is_indented_object(start: list[Line]) -> bool:
    """Returns whether the first two lines are parts of one object."""
    if len(start) < 2:
        return False
    (_, first), (_, second) = start
    is_open = first.startswith("{") and first.endswith(("{", "[", ",")) and not first.endswith("},")
    return is_open and (first.endswith("[") or not second.startswith("{"))


def _values(text: str, what: str) -> list[Line]:
    """Returns the JSON values in the text, with the items of an array in place of the array."""
    found: list[Line] = []
    line, counted = 1, 0
    try:
        for start, end in _spans(text):
            line, counted = line + text.count("\n", counted, start), start
            found.append((line, text[start:end]))
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{what} is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno})",
            likely_mistake(text) or "give an array of objects, or one object on each line",
        ) from None
    except RecursionError:
        raise ConfigError(f"{what} is nested too deeply", "check its brackets") from None
    return found


def _spans(text: str) -> Iterator[tuple[int, int]]:
    at = _after_space(text, 0)
    while at < len(text):
        _, end = SCANNER.raw_decode(text, at)
        if text[at] != "[":
            yield at, end
        else:
            # The array is valid, so a comma or the closing bracket follows each item.
            while (at := _after_space(text, at + 1)) < end - 1:
                _, item_end = SCANNER.raw_decode(text, at)
                yield at, item_end
                at = _after_space(text, item_end)
        at = _after_space(text, end)


def _after_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
