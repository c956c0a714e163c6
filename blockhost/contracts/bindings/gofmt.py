"""Lays Go out as gofmt would, so that generating needs no Go."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from blockhost.contracts.bindings.text import comment_lines, quote

_WIDTH = 92
_LONGEST_ONE_LINER = 90


class Row(NamedTuple):
    """A field or a constant."""

    cells: Sequence[str]
    description: str = ""


def string(text: str) -> str:
    return quote(text, utf16=False)


def tags(**values: str) -> str:
    text = " ".join(f"{key}:{string(value)}" for key, value in values.items())
    return string(text) if "`" in text else f"`{text}`"


def comment(text: str, indent: str = "") -> str:
    lines = [re.sub(r"^(\+build|go:build)", r'"\1"', line) for line in comment_lines(text, _WIDTH)]
    if not indent:
        lines = _without_markup(lines)
    return "".join(f"{indent}// {line}".rstrip() + "\n" for line in lines)


def _without_markup(lines: list[str]) -> list[str]:
    """Removes what gofmt would rewrite in a top-level comment.

    That is doubled quotes, link definitions and headings.
    """
    lines = [re.sub(r"`{2,}", "`", line).replace("''", '""') for line in lines]
    lines = [line.replace("]:", "] :") if line.startswith("[") else line for line in lines]
    for n in range(1, len(lines) - 1):
        if not lines[n - 1] and not lines[n + 1] and lines[n][-1].isalnum():
            lines[n] += "."
    return lines


def struct(name: str, rows: Sequence[Row]) -> str:
    return f"type {name} struct {{\n{table(rows)}}}\n" if rows else f"type {name} struct{{}}\n"


def empty_function(header: str) -> str:
    return header + (" {}\n" if len(header.encode()) <= _LONGEST_ONE_LINER else " {\n}\n")


def table(rows: Iterable[Row]) -> str:
    """Aligns neighbouring rows as gofmt does. A comment starts a new group of rows."""
    sections: list[tuple[str, list[Sequence[str]]]] = []
    for row in rows:
        heading = comment(row.description, "\t")
        if heading or not sections:
            sections.append((heading, []))
        sections[-1][1].append(row.cells)
    return "".join(heading + _aligned(cells) for heading, cells in sections)


def _aligned(rows: list[Sequence[str]]) -> str:
    """Pads the cells into columns. All rows must have the same number of cells."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (" ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)
    return "".join(f"\t{line}\n" for line in lines)
