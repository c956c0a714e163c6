"""A block that takes files as people really save them, and streams what it reads."""

import asyncio
import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, Self

from pydantic import model_validator

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    SchemaField,
)

# An earlier one wins a tie. The comma is last, because it is often part of a value, as in 1,5.
DELIMITERS = "\t;|,"
SAMPLE_RECORDS = 50
SAMPLE_CHARACTERS = 256 * 1024
ROWS_PER_TURN = 500

# UTF-32 comes first because its mark begins with that of UTF-16.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
SEPARATOR_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
OPENING_FENCE = re.compile(r"```\w*(?=[\r\n])")
NUMBER = re.compile(r"[-+]?[\d.,]*\d")

Record = tuple[int, list[str]]  # The line on which it starts, and its cells.


class CsvRowsBlock(Block):
    class Input(BlockSchemaInput):
        text: str | None = SchemaField(description="The table.", default=None, advanced=False)
        data: bytes | None = SchemaField(
            description="Instead of text: the bytes of a file.", default=None, advanced=False
        )
        encoding: str | None = SchemaField(
            description="The encoding of data, such as cp1252, if it is not UTF-8 and has no "
            "byte-order mark.",
            default=None,
        )
        delimiter: str | None = SchemaField(
            description="The character between cells. Comma, semicolon, tab and | are detected.",
            default=None,
            min_length=1,
            max_length=1,
        )
        header_line: int | None = SchemaField(
            description="The line that names the columns, from 1, or 0 if none does. By default "
            "the first line that is not a title.",
            default=None,
            ge=0,
        )
        trim: bool = SchemaField(description="Remove white space around values.", default=True)

        @model_validator(mode="after")
        def one_source(self) -> Self:
            if (self.text is None) == (self.data is None):
                raise ValueError("give the table either as text or as data")
            return self

    class Output(BlockSchemaOutput):
        skipped: list[str] = SchemaField(description="The cells of each line above the header.")
        columns: list[str] = SchemaField(description="Before the rows, the names of the columns.")
        row: dict[str, str] = SchemaField(description="Each row, by column. Values stay text.")
        count: int = SchemaField(description="Last, the number of rows.")

    def __init__(self) -> None:
        super().__init__(
            id="d77ec94a-46b1-4022-a218-88d05b14c32a",
            description="Streams the rows of a CSV file as objects.",
            categories={BlockCategory.DATA},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"text": '\ufeffitem;price\r\nTea;2,50\r\n"Cake; large";4\r\n;\r\n'},
            test_output=[
                ("columns", ["item", "price"]),
                ("row", {"item": "Tea", "price": "2,50"}),
                ("row", {"item": "Cake; large", "price": "4"}),
                ("count", 2),
            ],
        )

    async def run(self, input_data: Input, **kwargs: Any) -> BlockOutput:
        text, hinted = _without_hint(_text_of(input_data))
        # The default refuses a cell over 128 KiB. The setting is process-wide, so it only grows.
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        first_line = input_data.header_line or 1
        delimiter = input_data.delimiter or hinted or _detect_delimiter(text, first_line)
        sample = _sample(text, delimiter, first_line)
        header_line = input_data.header_line
        if header_line is None:
            header_line = _find_header(sample)
        elif header_line and (not sample or sample[0][0] != header_line):
            raise ValueError(f"header_line is {header_line}, but no row starts on that line")

        columns: list[str] = []
        count = 0
        for line, cells in _records(text, delimiter, strict=True, trim=input_data.trim):
            if line < header_line:
                yield "skipped", cells[: _width(cells)]
                continue
            if not columns:
                columns = _name_columns(cells if header_line else [], sample, line)
                yield "columns", columns
            if line > header_line:
                yield "row", _row(columns, cells, line, input_data.trim)
                count += 1
                if count % ROWS_PER_TURN == 0:
                    await asyncio.sleep(0)  # Lets the worker's other runs take a turn.
        yield "count", count


def _text_of(input_data: CsvRowsBlock.Input) -> str:
    text = input_data.text or _decode(input_data.data or b"", input_data.encoding)
    if "\0" in text:
        raise ValueError(
            "The table has NUL characters. If the file is UTF-16, pass it as data and set "
            "encoding to utf-16-le or utf-16-be"
        )
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    # A language model wraps a table in a code fence.
    if (fence := OPENING_FENCE.match(text)) and text.rstrip().endswith("\n```"):
        return text.rstrip()[fence.end() : -3]
    return text


def _decode(data: bytes, encoding: str | None) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("This is a workbook or an archive. Save the sheet as CSV first")
    marked = (name for mark, name in BYTE_ORDER_MARKS.items() if data.startswith(mark))
    encoding = next(marked, encoding or "utf-8")
    try:
        return data.decode(encoding)
    except LookupError:
        raise ValueError(f"{encoding!r} is not a known text encoding") from None
    except UnicodeDecodeError as error:
        # We do not guess: almost any bytes decode in any code page, so a wrong guess would not
        # show.
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"Line {line} is not valid {encoding}. Set encoding to that of the file: Excel on "
            "Western Windows saves cp1252"
        ) from None


def _without_hint(text: str) -> tuple[str, str | None]:
    """Returns the text without Excel's `sep=;` line, and the delimiter that the line names.

    The line is emptied and not removed, so that line numbers stay true.
    """
    hint = SEPARATOR_HINT.match(text)
    return (text[hint.end() :], hint[1]) if hint else (text, None)


def _records(text: str, delimiter: str, *, strict: bool, trim: bool) -> Iterator[Record]:
    """Yields the records that are not empty."""
    if delimiter in '"\r\n':
        raise ValueError("The delimiter cannot be a quote or a line break")
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=trim)
    line = 1
    try:
        for cells in reader:
            if _width(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"The row on line {line} has a quote that is not closed where its cell ends ({error}). "
            'Inside a quoted cell, write a quote as ""'
        ) from error


def _width(cells: list[str]) -> int:
    """Counts the cells, without the empty ones that spreadsheets pad a row with."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def _sample(text: str, delimiter: str, first_line: int) -> list[Record]:
    records = _records(text, delimiter, strict=False, trim=True)
    return list(islice((record for record in records if record[0] >= first_line), SAMPLE_RECORDS))


def _detect_delimiter(text: str, first_line: int) -> str:
    """Returns the delimiter that splits the most rows into the same number of cells."""

    def merit(delimiter: str) -> tuple[bool, int, bool]:
        rows = [cells for _, cells in _sample(text[:SAMPLE_CHARACTERS], delimiter, first_line)]
        splits_first = bool(rows) and len(rows[0]) > 1
        split = [cells for cells in rows if len(cells) > 1]
        if delimiter == "," and not splits_first:
            # If the header has only one column, 1,5 is a number with a decimal comma.
            split = [cells for cells in split if not NUMBER.fullmatch(",".join(cells))]
        agreeing = max(Counter(map(len, split)).values(), default=0)
        return agreeing == len(rows), agreeing, splits_first

    return max(DELIMITERS, key=merit)


def _find_header(sample: list[Record]) -> int:
    """Returns the line number of the first row that is not a title."""
    if not sample:
        return 1
    widths = [_width(cells) for _, cells in sample]
    usual = max(widths, key=lambda width: (widths.count(width), width))
    first = next(index for index, width in enumerate(widths) if width >= usual)
    # Short rows are titles if an empty line separates them from the table. Otherwise only rows with
    # a single cell are.
    if not first or sample[first][0] == sample[first - 1][0] + 1:
        first = next(index for index, width in enumerate(widths) if width >= min(usual, 2))
    if first + 1 < len(sample) and _groups_columns(sample[first][1], sample[first + 1][1]):
        first += 1
    return sample[first][0]


def _groups_columns(upper: list[str], lower: list[str]) -> bool:
    """Returns whether `upper` is a row of merged cells above the names in `lower`."""
    names = [cell.strip() for cell in lower[: _width(lower)]]
    gaps = sum(not cell.strip() for cell in upper[: len(names)])
    all_named = all(name and not NUMBER.fullmatch(name) for name in names)
    return all_named and gaps >= max(2, len(names) / 2)


def _name_columns(header: list[str], sample: list[Record], first_line: int) -> list[str]:
    """Returns a distinct name for every column, so that no value hides another."""
    width = max(_width(cells) for line, cells in sample if line >= first_line)
    names = [name.strip() for name in header[:width]] if header else [""] * width
    given = set(names)
    columns: dict[str, None] = {}
    for number, name in enumerate(names, start=1):
        if not name or name in columns:
            name = f"{name or 'column'}_{number}"
            while name in given or name in columns:
                name += "_"
        columns[name] = None
    return list(columns)


def _row(columns: list[str], cells: list[str], line: int, trim: bool) -> dict[str, str]:
    if (width := _width(cells)) > len(columns):
        raise ValueError(
            f"Line {line} has {width} cells, but the table has {len(columns)} columns. Put quotes "
            "around a value that contains the delimiter, or set delimiter or header_line"
        )
    values = [cell.strip() for cell in cells] if trim else cells
    return dict(zip(columns, values + [""] * (len(columns) - len(values)), strict=False))
