"""`blockhost run` sends local files to `File` inputs, and saves `File` outputs."""

import contextlib
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from blockhost._errors import ConfigError, UserError
from blockhost.client import CallError
from blockhost.model.files import has_files, is_reference, map_files, safe_name
from blockhost.model.flatten import property_schema

if TYPE_CHECKING:
    from blockhost.client import Client, Output


class RunFiles:
    """Serves one run, or one batch."""

    def __init__(
        self, client: "Client", block: str | None, folder: Path | None, show_bars: bool
    ) -> None:
        """Outputs are saved in `folder`. With None they stay on the host."""
        inputs, outputs = {}, {}
        if block is not None:
            described = client.get_block(block)
            inputs, outputs = map(
                json.loads, (described.input_schema_json, described.output_schema_json)
            )
        self._inputs = inputs if has_files(inputs) else None
        self._outputs = outputs if folder and has_files(outputs) else None
        self._client, self._folder = client, folder or Path()
        self._show_bars = show_bars and sys.stderr.isatty()
        self._sent: dict[str, str] = {}
        self._last_numbers: dict[str, int] = {}

    @classmethod
    def of_past_run(cls, client: "Client", block: str, folder: Path | None) -> "RunFiles":
        """Saves no file if the host no longer has the block, whose schema tells files from text."""
        try:
            return cls(client, block, folder, show_bars=True)
        except CallError as error:
            if error.status.name not in ("NOT_FOUND", "PERMISSION_DENIED"):
                raise
            return cls(client, None, folder, show_bars=True)

    def send(self, text: str) -> str:
        """Uploads the local files that an input names, and returns it with their references."""
        if self._inputs is None:
            return text
        try:
            # Numbers stay text, so that no digit changes.
            data = json.loads(text, parse_int=msgspec.Raw, parse_float=msgspec.Raw)
            changed = map_files(self._inputs, data, self._send)
            return text if changed == data else msgspec.json.encode(changed).decode()
        except (ValueError, RecursionError):
            return text  # The host says what is wrong with it.

    def _send(self, text: str, must_be_file: bool) -> str:
        is_remote = is_reference(text) or text[:5].lower() == "data:" or "://" in text
        if is_remote or not (must_be_file or text.startswith("@")):
            return text
        path = os.path.expanduser(text if os.path.exists(text) else text.removeprefix("@"))
        if path not in self._sent:
            try:
                with self._bar(f"Sending {path}", os.path.getsize(path)) as show:
                    self._sent[path] = self._client.put_file(path, on_progress=show).ref
            except OSError as error:
                raise ConfigError(
                    f"cannot read {path}: {error.strerror}", "check the path"
                ) from None
        return self._sent[path]

    def delete_sent(self) -> None:
        """Removes the uploads from the host. If that fails, they expire there in time."""
        sent, self._sent = self._sent, {}
        with contextlib.suppress(CallError):
            for ref in sent.values():
                self._client.delete_file(ref, deadline=5)

    def save(self, output: "Output") -> dict[str, str]:
        """Saves the files in an output, and returns the path of each by its reference."""
        saved: dict[str, str] = {}

        def save_one(text: str, _: bool) -> str:
            if is_reference(text) and text not in saved:
                saved[text] = str(self._save(text))
            return text

        if self._outputs and output.name in self._outputs.get("properties", ()):
            map_files(property_schema(self._outputs, output.name), output.value, save_one)
        return saved

    def _save(self, ref: str) -> Path:
        try:
            with (
                self._client.stream_file(ref) as download,
                self._new_file(download.info.name) as file,
            ):
                with self._bar(f"Saving {file.name}", download.info.size) as show:
                    for piece in download:
                        file.write(piece)
                        show(file.tell())
                return Path(file.name)
        except OSError as error:
            message = f"cannot save the file {ref} in {self._folder}: {error.strerror}"
            raise UserError(message, "name another folder with --output-dir") from None

    @contextlib.contextmanager
    def _new_file(self, label: str) -> Iterator[Any]:
        """Creates a file that replaces no other, and removes it again after an error."""
        self._folder.mkdir(parents=True, exist_ok=True)
        name = local_name(label)
        stem, extension = os.path.splitext(name)
        for number in itertools.count(self._last_numbers.get(name, 0) + 1):
            path = self._folder / (name if number == 1 else f"{stem}-{number}{extension}")
            with contextlib.suppress(FileExistsError):
                file = open(path, "xb")  # noqa: SIM115
                break
        self._last_numbers[name] = number
        try:
            with file:
                yield file
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    @contextlib.contextmanager
    def _bar(self, title: str, size: int) -> Iterator[Callable[[int], None]]:
        if not self._show_bars:
            yield lambda _: None
            return
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
        )
        console = Console(stderr=True)
        with progress.Progress(*columns, console=console, transient=True) as bars:
            task = bars.add_task(title, total=size or None)
            yield lambda done: bars.update(task, completed=done)


def local_name(label: str) -> str:
    """Returns a file name that is no path, is not hidden and cannot be taken for a flag."""
    last = label.replace("\\", "/").rpartition("/")[2]
    name = safe_name("".join(c if c.isprintable() else "_" for c in last))
    return "_" + name[1:] if name[0] in ".-~" else name
