"""Takes typed values out of one TOML table, and names the key of any that is wrong."""

import datetime
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from blockhost._errors import ConfigError
from blockhost.model.suggestions import close_matches

Value = TypeVar("Value")

_KINDS: dict[type, str] = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
    datetime.datetime: "a date and time",
    datetime.date: "a date",
    datetime.time: "a time",
}


class Table:
    """No message quotes a value, in case a secret was written into the file by mistake."""

    def __init__(self, file: Path, keys: tuple[str, ...], values: dict[str, Any]) -> None:
        """`keys` lead from the top of the file to this table."""
        self._file = file
        self._keys = keys
        self._values = values

    @property
    def name(self) -> str:
        return self._keys[-1]

    @property
    def values(self) -> Mapping[str, Any]:
        return self._values

    def check_name(self, what: str) -> None:
        """Refuses a name that could not be part of a path, an id or a log line."""
        if not re.fullmatch(r"\w[\w.-]{0,63}", self.name, re.ASCII):
            hint = "use up to 64 letters, digits, dots, hyphens and underscores"
            raise self.error(None, f"cannot be the name of {what}", hint)

    def allow_only(self, known: Sequence[str]) -> None:
        for key in self._values:
            if key not in known:
                (nearest,) = close_matches(key.lower(), known, 1, 0)
                raise ConfigError(
                    f"{self._file}: unknown key {self._dotted(key)}; "
                    f'the nearest known key is "{nearest}"',
                    f"the known keys are {', '.join(known)}",
                )

    def get(self, key: str, kind: type[Value], hint: str = "") -> Value | None:
        """Returns the value, or None if the key is absent. A whole number will do as a float."""
        value = self._values.get(key)
        if kind is float and type(value) is int:
            value = float(value)
        if value is not None and type(value) is not kind:
            raise self.error(key, f"must be {_KINDS[kind]}, but is {_KINDS[type(value)]}", hint)
        return value

    def text(self, key: str, hint: str = "") -> str:
        """Returns a string that is not empty, or "" if the key is absent."""
        value = self.get(key, str, hint)
        return "" if value is None else self._checked_text(key, value, hint)

    def texts(self, key: str, hint: str = "") -> list[str]:
        values = self.get(key, list, hint) or []
        for value in values:
            if not isinstance(value, str):
                problem = f"must be a list of strings, but holds {_KINDS[type(value)]}"
                raise self.error(key, problem, hint)
        return [self._checked_text(key, value, hint) for value in values]

    def tables(self, key: str) -> Iterator["Table"]:
        """Yields the named tables below a key, such as each `[environments.NAME]`."""
        hint = f"begin each entry with a line such as [{self._dotted(key)}.NAME]"
        outer = self.table(key, hint)
        for name in outer.values:
            yield outer.table(name, hint)

    def table(self, key: str, hint: str = "") -> "Table":
        """Returns the table below a key. It is empty if the key is absent."""
        return Table(self._file, (*self._keys, key), self.get(key, dict, hint) or {})

    def resolve(self, path: str) -> str:
        """Makes a path absolute. A relative one counts from the file, and links are kept."""
        return os.path.abspath(self._file.parent / os.path.expanduser(path))

    def error(self, key: str | None, problem: str, hint: str = "") -> ConfigError:
        """Returns an error about one key, or with None about the table as a whole."""
        return ConfigError(f"{self._file}: {self._dotted(key)} {problem}", hint)

    def _checked_text(self, key: str, value: str, hint: str) -> str:
        if not value.strip():
            raise self.error(key, "has an empty string", hint)
        if "\0" in value:
            raise self.error(key, "has a NUL character", hint)
        return value

    def _dotted(self, key: str | None) -> str:
        keys = self._keys if key is None else (*self._keys, key)
        return ".".join(
            key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
            for key in keys
        )
