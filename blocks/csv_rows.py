"""A block that takes files as people really save them, and streams what it reads."""

import asyncio
import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    SchemaField,
)

DELIMITERS = "\t;|,"
# A table never has this character, so with it as the delimiter each line is one cell.
NO_DELIMITER = "\0"
# Many programs that write these delimiters never quote, so a quote may be only a character.
OFTEN_UNQUOTED = "\t|"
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
# A number, an amount, a date or a time.
FIGURE = re.compile(r"[^\w]*\d[\d\WTZ]*")
# An email address, a URL or a truth value, which is no more likely to name a column than a figure.
FORMAL_VALUE = re.compile(r"[^@\s]+@[^@\s]+|https?://\S+|true|false|yes|no", re.IGNORECASE)
USUAL_NAME = re.compile(
    r"(.*[ _-])?(id|name|title|type|status|description|category|code|address|city|country|role)",
    re.IGNORECASE,
)
YEAR = re.compile(r"(19|20)\d\d")
QUOTED_CELL = re.compile(r'(?<![^,;|\s])"[^"]*(?:""[^"]*)*"(?![^,;|\s])')
# A comma that is neither inside a number, as in 1,5, nor followed by a space, as in Jan 5, 2026.
BARE_COMMA = re.compile(r"(?<!\d),(?! )|,(?![ \d])")
QUOTING_HINT = "If quotes are ordinary characters in this file, set quoting to false"


class Record(NamedTuple):
    line: int  # Where it starts.
    cells: list[str]
    source: str


class _Dialect(NamedTuple):
    delimiter: str
    quoting: bool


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
        quoting: bool | None = SchemaField(
            description="Whether quotes enclose a cell. If false, they are ordinary characters. By "
            "default they do, and a quote that seems to join several rows is an error.",
            default=None,
        )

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
        dialect, sample, header_line = _layout(text, input_data, input_data.delimiter or hinted)
        doubt_quotes = input_data.quoting is None and dialect.delimiter in OFTEN_UNQUOTED

        columns: list[str] = []
        count = 0
        for line, cells, source in _records(text, dialect, strict=True, trim=input_data.trim):
            if line < header_line:
                yield "skipped", cells[: _width(cells)]
                continue
            if not columns:
                columns = _name_columns(cells if header_line else [], sample, line)
                yield "columns", columns
            if doubt_quotes:
                _refuse_stray_quotes(line, cells, source, dialect.delimiter, len(columns))
            if line > header_line:
                yield "row", _row(columns, cells, line, input_data.trim)
                count += 1
                if count % ROWS_PER_TURN == 0:
                    await asyncio.sleep(0)  # Lets the worker's other runs take a turn.
        yield "count", count


def _layout(
    text: str, input_data: CsvRowsBlock.Input, given_delimiter: str | None
) -> tuple[_Dialect, list[Record], int]:
    """Returns how cells are written, the first records, and the line of the header."""
    header_line, quoting = input_data.header_line, input_data.quoting is not False
    dialect = _Dialect(given_delimiter or _detect_delimiter(text, header_line, quoting), quoting)
    sample = _sample(text, dialect, header_line or 1)
    if header_line is None:
        header_line = _header_line(sample, dialect, bool(given_delimiter))
    elif header_line and (not sample or sample[0].line != header_line):
        raise ValueError(f"header_line is {header_line}, but no row starts on that line")
    # A header settles the number of columns, unless no row below it has more than one.
    is_settled = header_line and any(len(record.cells) > 1 for record in sample[1:])
    if not (given_delimiter or is_settled) and _may_be_one_column(sample, dialect.delimiter):
        raise ValueError(
            f"Only some lines have a {dialect.delimiter!r}, so it may be part of their text. Set "
            "delimiter to it, or for a table of one column to a character that is not in the file"
        )
    return dialect, sample, header_line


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


def _records(text: str, dialect: _Dialect, *, strict: bool, trim: bool) -> Iterator[Record]:
    """Yields the records that are not empty."""
    if dialect.delimiter in '"\r\n':
        raise ValueError("The delimiter cannot be a quote or a line break")
    lines = io.StringIO(text, newline="")
    reader = csv.reader(
        lines,
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoting else csv.QUOTE_NONE,
        strict=strict,
        skipinitialspace=trim,
    )
    line, start = 1, 0
    try:
        for cells in reader:
            end = lines.tell()  # The reader takes no line before it needs it.
            if _width(cells):
                yield Record(line, cells, text[start:end])
            line, start = reader.line_num + 1, end
    except csv.Error as error:
        raise ValueError(
            f"The row on line {line} has a quote that is not closed where its cell ends. "
            f'Inside a quoted cell, write a quote as "". {QUOTING_HINT}'
        ) from error


def _refuse_stray_quotes(
    line: int, cells: list[str], source: str, delimiter: str, width: int
) -> None:
    """Raises if quotes have joined what would be whole rows of the table without them."""
    if width < 2 or source.count(delimiter) < len(cells):
        return  # No delimiter is inside quotes.
    if source.endswith("\r\n") and re.search(r"\r(?!\n)|(?<!\r)\n", source):
        return  # The line break inside the quotes is not the kind that ends this file's rows.
    widths = [part.count(delimiter) + 1 for part in re.split("[\r\n]+", source) if part.strip()]
    if len(widths) == 1:
        stray = widths[0] == width
    else:
        # Rows may be short, or have empty cells at the end.
        stray = min(widths) > 1 and (widths.count(width) > len(widths) / 2 or len(cells) != width)
    if stray:
        raise ValueError(
            f"A quote on line {line} joins several rows or cells into one cell. {QUOTING_HINT}. "
            "If that cell is meant, set quoting to true"
        )


def _width(cells: list[str]) -> int:
    """Counts the cells, without the empty ones that spreadsheets pad a row with."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def _sample(text: str, dialect: _Dialect, first_line: int) -> list[Record]:
    records = _records(text, dialect, strict=False, trim=True)
    return list(islice((record for record in records if record.line >= first_line), SAMPLE_RECORDS))


def _detect_delimiter(text: str, header_line: int | None, quoting: bool) -> str:
    """Returns the delimiter that leaves the fewest rows in one piece, or raises if two do."""
    lines = islice(io.StringIO(text, newline=""), (header_line or 1) - 1, None)
    start = "".join(islice(lines, 20 * SAMPLE_RECORDS))[:SAMPLE_CHARACTERS]
    unquoted = QUOTED_CELL.sub("x", start) if quoting else start
    widths = {
        delimiter: _row_widths(start, _Dialect(delimiter, quoting))
        for delimiter in DELIMITERS
        if delimiter in unquoted
    }
    # A header that is known to be one must be split, and any other delimiter must split something.
    widths = {d: w for d, w in widths.items() if max(w[:1] if header_line else w, default=0) > 1}
    if "," in widths and not BARE_COMMA.search(unquoted) and _has_likelier_delimiter(widths):
        del widths[","]
    if not widths:
        return NO_DELIMITER
    fewest = min(counts.count(1) for counts in widths.values())
    best = [delimiter for delimiter, counts in widths.items() if counts.count(1) == fewest]
    # A tab is hardly ever part of a value.
    if len(best) == 1 or best[0] == "\t":
        return best[0]
    raise ValueError(
        f"The cells could be separated by {' or by '.join(map(repr, best))}. Set delimiter, or if "
        "the table has one column, set header_line"
    )


def _row_widths(text: str, dialect: _Dialect) -> list[int]:
    rows = [record.cells for record in _sample(text, dialect, 1)]
    widths = [len(cells) for cells in rows]
    # If the header has only one column, 1,5 is a number with a decimal comma.
    numbers = all(len(cells) == 1 or NUMBER.fullmatch(",".join(cells)) for cells in rows)
    return [1] * len(rows) if dialect.delimiter == "," and widths[:1] == [1] and numbers else widths


def _has_likelier_delimiter(widths: dict[str, list[int]]) -> bool:
    """Returns whether another delimiter makes a table in which the commas are part of values."""
    commas_are_even = len(set(widths[","])) == 1
    return any(
        counts.count(1) <= len(counts) / 2 and (counts[0] > 1 or not commas_are_even)
        for delimiter, counts in widths.items()
        if delimiter != ","
    )


def _may_be_one_column(sample: list[Record], delimiter: str) -> bool:
    """Returns whether only some rows have the delimiter, and those use it as running text does."""
    split = [record.source for record in sample if len(record.cells) > 1]
    return 0 < len(split) < len(sample) and all(f"{delimiter} " in source for source in split)


def _header_line(sample: list[Record], dialect: _Dialect, delimiter_given: bool) -> int:
    """Returns the line that names the columns, or raises if another line could as well."""
    if not sample:
        return 1
    # In running text a space follows each comma or semicolon.
    prose = [f"{dialect.delimiter} " in record.source for record in sample]
    if index := _find_header(sample):
        # Running text has neither tabs nor a quote directly after a comma.
        quotes_cells = any(f'{dialect.delimiter}"' in record.source for record in sample)
        is_delimiter = delimiter_given or dialect.delimiter == "\t" or quotes_cells
        if _is_surely_header(sample, index, is_delimiter, prose[index]):
            return sample[index].line
    elif len(sample) > 1 and _is_set_apart(sample, 1):
        # A title with a comma in it is as wide as a table of two columns.
        index = 1
        names_figures = any(not FIGURE.fullmatch(cell) for cell in _above_figures(sample, 1))
        if not (names_figures or (prose[0] and not prose[1])):
            return sample[0].line
    else:
        return sample[0].line
    first, other = sample[0].line, sample[index].line
    raise ValueError(
        f"Line {first} may be a title or the header. Set header_line to {other} if that line names "
        f"the columns, or to {first} if line {first} does"
    )


def _find_header(sample: list[Record]) -> int:
    """Returns the index of the first record that does not look like a title."""
    widths = [_width(record.cells) for record in sample]
    usual = max(widths, key=lambda width: (widths.count(width), width))
    first = next(index for index, width in enumerate(widths) if width >= usual)
    # Short rows are titles if an empty line separates them from the table. Otherwise only rows with
    # a single cell are.
    if not first or sample[first].line == sample[first - 1].line + 1:
        first = next(index for index, width in enumerate(widths) if width >= min(usual, 2))
    if first + 1 < len(sample) and _groups_columns(sample[first].cells, sample[first + 1].cells):
        first += 1
    return first


def _is_surely_header(sample: list[Record], index: int, is_delimiter: bool, is_prose: bool) -> bool:
    """Returns whether the records above `index` can only be titles.

    They could also be the start of a table with one column, whose values have commas in them.
    """
    above_figures = _above_figures(sample, index)
    names_figures = any(not FIGURE.fullmatch(c) or YEAR.fullmatch(c) for c in above_figures)
    if above_figures and not names_figures:
        return False  # It looks like the rows below it.
    if len(sample[0].cells) > 1:
        return True  # A spreadsheet pads a title to the width of its table.
    below = sample[index + 1 :]
    if sum(len(record.cells) == 1 for record in below) > len(below) / 2:
        return False
    set_apart = any(_is_set_apart(sample, number) for number in range(1, index + 1))
    has_names = names_figures or _names_text_columns(sample[index].cells, below)
    # Any one of these signs also turns up in a single column.
    return sum((has_names, set_apart, is_delimiter, not is_prose)) >= 2


def _names_text_columns(cells: list[str], below: list[Record]) -> bool:
    """Returns whether the cells read as the names of columns, unlike the even rows below them."""
    if not below or any(len(record.cells) != len(cells) for record in below):
        return False
    usual = 0
    for column, name in enumerate(map(str.strip, cells)):
        values = [record.cells[column].strip() for record in below]
        is_formal = len(values) > 1 and all(map(FORMAL_VALUE.fullmatch, values))
        if is_formal and name.isalpha() and not FORMAL_VALUE.fullmatch(name):
            return True
        usual += bool(USUAL_NAME.fullmatch(name)) and not any(map(USUAL_NAME.fullmatch, values))
    return usual >= 2


def _is_set_apart(sample: list[Record], index: int) -> bool:
    """Returns whether an empty line precedes the record, in a file that is not double-spaced."""
    gaps = [after.line - before.line > 1 for before, after in pairwise(sample)]
    return gaps[index - 1] and (len(gaps) == 1 or not all(gaps))


def _above_figures(sample: list[Record], index: int) -> list[str]:
    """Returns those cells of a record below which the column holds figures."""
    below = [record.cells for record in sample[index + 1 :]]
    cells = enumerate(map(str.strip, sample[index].cells))
    return [cell for column, cell in cells if cell and _holds_figures(below, column)]


def _holds_figures(rows: list[list[str]], column: int) -> bool:
    values = [cells[column].strip() for cells in rows if column < len(cells)]
    values = [value for value in values if value]
    return sum(bool(FIGURE.fullmatch(value)) for value in values) > len(values) / 2


def _groups_columns(upper: list[str], lower: list[str]) -> bool:
    """Returns whether `upper` is a row of merged cells above the names in `lower`."""
    names = [cell.strip() for cell in lower[: _width(lower)]]
    gaps = sum(not cell.strip() for cell in upper[: len(names)])
    all_named = all(name and not NUMBER.fullmatch(name) for name in names)
    return all_named and gaps >= max(2, len(names) / 2)


def _name_columns(header: list[str], sample: list[Record], first_line: int) -> list[str]:
    """Returns a distinct name for every column, so that no value hides another."""
    width = max(_width(cells) for line, cells, _ in sample if line >= first_line)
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
