"""`blockhost run --batch`: many inputs in, JSON Lines out."""

import codecs
import contextlib
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TextIO

from blockhost._errors import ConfigError, UserError
from blockhost.cli.json_lines import Line, inputs_of
from blockhost.cli.pasted import likely_mistake
from blockhost.cli.run.results import batch_line

if TYPE_CHECKING:
    from blockhost.cli.run.files import RunFiles
    from blockhost.client import BatchResult, Client, RunOptions

# A long file is sent as several calls, each well inside the host's limits.
_CALL_LINES, _CALL_CHARACTERS = 10_000, 2**20


@contextlib.contextmanager
def open_lines(name: str) -> Iterator[TextIO]:
    try:
        file = open(0 if name == "-" else name, "rb")  # noqa: SIM115
    except OSError as error:
        raise ConfigError(f"cannot read {name}: {error.strerror}", "check the path") from None
    wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Undecodable bytes become a lone surrogate, so the host reports just that line as invalid.
    codecs.register_error("blockhost.mark", _mark)
    with io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", "blockhost.mark") as text:
        yield text


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


def run_batch(
    client: "Client",
    block: str,
    file: TextIO,
    concurrency: int,
    options: "RunOptions",
    files: "RunFiles",
) -> None:
    done = failed = 0
    first_failure = advice = ""
    key = options.get("idempotency_key")
    with _progress(block, file) as advance, contextlib.ExitStack() as cleanup:
        if not key:  # The items of a batch with a key go on without this command.
            cleanup.callback(files.delete_sent)
        for lines in _calls(file):
            inputs = [_with_files(line, files) for line in lines]
            if key and done:  # Each call numbers its items from 0, so it needs a key of its own.
                options = {**options, "idempotency_key": f"{key}+{done}"}
            items = client.batch(block, inputs, concurrency=concurrency, **options)
            for item in _in_order(items, advance):
                number, text = lines[item.index]
                print(batch_line(item, done + item.index, number, files.save), flush=True)
                if item.error:
                    failed += 1
                    if not first_failure:
                        first_failure, advice = f"line {number}: {item.error}", likely_mistake(text)
            done += len(lines)
            files.delete_sent()
    if failed:
        raise UserError(
            f"{failed:,} of {done:,} runs failed, the first on {first_failure}",
            advice or 'see "error" in their results',
        )
    if not done:
        print("blockhost: warning: the batch has no inputs", file=sys.stderr)


def _with_files(line: Line, files: "RunFiles") -> str:
    number, text = line
    try:
        return files.send(text)
    except ConfigError as error:
        print(f"blockhost: warning: line {number}: {error.message}", file=sys.stderr)
        return text  # The host finds no file in it, so only this item fails.


def _calls(file: TextIO) -> Iterator[list[Line]]:
    lines: list[Line] = []
    size = 0
    for number, text in inputs_of(file):
        lines.append((number, text))
        size += len(text)
        if len(lines) == _CALL_LINES or size >= _CALL_CHARACTERS:
            yield lines
            lines, size = [], 0
    if lines:
        yield lines


def _in_order(
    items: Iterable["BatchResult"], advance: Callable[[], None]
) -> Iterator["BatchResult"]:
    from blockhost.client import ClientError

    early: dict[int, BatchResult] = {}
    wanted = 0
    try:
        for item in items:
            advance()
            early[item.index] = item
            while wanted in early:
                yield early.pop(wanted)
                wanted += 1
    except (ClientError, KeyboardInterrupt):
        # These runs have ended, so print their results even though the call has failed.
        yield from (early[index] for index in sorted(early))
        raise


@contextlib.contextmanager
def _progress(block: str, file: TextIO) -> Iterator[Callable[[], None]]:
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeRemainingColumn,
    )

    total = None
    if file.seekable():
        total = sum(map(len, _calls(file)))
        file.seek(0)
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    # If the results go to the terminal too, rich prints them above the bar.
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task(block, total=total)
        yield lambda: progress.advance(task)
