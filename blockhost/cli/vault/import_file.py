"""Reads the credentials in the file of `vault import`. No error quotes the file."""

import contextlib
import io
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from blockhost._errors import ConfigError, UserError
from blockhost._secret_files import MAX_SECRET_FILE_BYTES, decode_text
from blockhost.cli.json_lines import inputs_of
from blockhost.cli.pasted import likely_mistake, unwrapped
from blockhost.model.credentials import Entry
from blockhost.secrets.documents import entry_from
from blockhost.secrets.fields import check_name, parse_object
from blockhost.secrets.vault.disk import MAX_VAULT_BYTES

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_SUFFIX = re.compile(r"(?<=.)_((api|access|secret)_?)?(key|token|secret)$")
_EXPANSION = re.compile(r"\$[{(]|\A\$[A-Za-z_]\w*\Z")
_SINGLE_QUOTED = re.compile(r"[^=]*=[ \t]*'")
_ENV_HINT = "write NAME=value, with plain quotes around a value that has several lines"


class Defaults(NamedTuple):
    """What the command's options give to each credential that does not state it."""

    provider: str | None
    owner: str | None
    allowed_blocks: list[str]


class ImportFile:
    def __init__(self, name: str, defaults: Defaults) -> None:
        """Reads the whole file, or raises UserError for its first fault."""
        self.name = "standard input" if name == "-" else name
        self.entries: dict[str, Entry] = {}
        self.lines: dict[str, int] = {}
        """The line on which each credential starts, by id."""
        self.empty_lines: list[int] = []
        """The lines of the variables that have no value, which are left out."""
        self._defaults = defaults
        text = self._read(name)
        if unwrapped(text).lstrip().startswith(("{", "[")):
            self._add_objects(text)
        else:
            self._add_variables(text)
        if not self.entries:
            raise UserError(f"{self.name} holds no credentials", "check that it is the right file")

    def fault(self, line: int, problem: str, hint: str = "") -> UserError:
        return UserError(f"{self.name}, line {line}: {problem}; nothing was imported", hint)

    def _read(self, name: str) -> str:
        try:
            with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as f:
                data = f.read(MAX_VAULT_BYTES + 1)
        except OSError as error:
            raise ConfigError(f"cannot read {name}: {error.strerror}", "check the path") from None
        if len(data) > MAX_VAULT_BYTES:
            raise UserError(f"{self.name} is larger than 64 MiB, the limit for a vault")
        try:
            text = re.sub("\r\n?", "\n", decode_text(data))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise self.fault(line, "it is not UTF-8 text", "save the file as UTF-8") from None
        if "\0" in text:  # UTF-16 with no mark decodes as UTF-8 with NULs.
            line = text.count("\n", 0, text.index("\0")) + 1
            raise self.fault(line, "it is not UTF-8 text", "save the file as UTF-8")
        # Files that were joined with `cat` have a byte order mark in the middle.
        return text.replace("\n\ufeff", "\n")

    def _add_objects(self, text: str) -> None:
        try:
            objects = inputs_of(io.StringIO(text), self.name)
        except UserError as error:
            raise UserError(f"{error.message}; nothing was imported", error.hint) from None
        for line, source in objects:
            with self._at(line, source):
                try:
                    document = parse_object(source, "the credential")
                except UserError as error:
                    raise UserError(error.message, likely_mistake(source)) from None
                self._add(line, document)

    def _add_variables(self, text: str) -> None:
        from dotenv.parser import parse_stream

        for name, value, (source, line), is_malformed in parse_stream(io.StringIO(text)):
            # The parser counts the blank lines before a variable as its start.
            line += source.count("\n", 0, len(source) - len(source.lstrip()))
            if name is None and not is_malformed:
                continue
            with self._at(line, source):
                if name is None or value is None or not _VARIABLE.fullmatch(name):
                    raise UserError("it is neither a variable nor a JSON object", _ENV_HINT)
                if not _SINGLE_QUOTED.match(source):
                    _check_is_literal(value)
                if value.strip():
                    provider = self._defaults.provider or _SUFFIX.sub("", name.lower())
                    fields = {"provider": provider, "type": "api_key", "api_key": value}
                    self._add(line, {"id": name, **fields})
                else:
                    self.empty_lines.append(line)

    def _add(self, line: int, document: dict[str, Any]) -> None:
        if document.get("id") is None:
            raise UserError('the credential has no "id"')
        entry_id = check_name(document.pop("id"), "the id")
        if entry_id in self.lines:
            raise UserError(f"the same id is on line {self.lines[entry_id]}", "remove one of them")
        for name, default in self._defaults._asdict().items():
            if document.get(name) is None:
                document[name] = default
        self.lines[entry_id] = line
        self.entries[entry_id] = entry_from(entry_id, document)

    @contextlib.contextmanager
    def _at(self, line: int, source: str) -> Iterator[None]:
        """Checks the size of one credential, and adds its line to any error."""
        try:
            if len(source.encode()) > MAX_SECRET_FILE_BYTES:
                raise UserError("it is larger than 1 MiB, the limit for a credential")
            yield
        except UserError as error:
            raise self.fault(line, error.message, error.hint) from None


def _check_is_literal(value: str) -> None:
    """Refuses a value that other readers of .env files would take for something else."""
    literal = "if that is part of the secret, put the value in single quotes"
    if _EXPANSION.search(value):
        problem = "the value refers to a variable or a command, which is not expanded"
        raise UserError(problem, f"write the secret itself; {literal}")
    if value.startswith(("`", "\u201c", "\u2018")):
        problem = "the value begins with a backtick or a typographic quote"
        raise UserError(problem, f"use plain quotes; {literal}")
