"""The packages that a worker needs. The ranges are those of `pyproject.toml`."""

import re
from typing import NamedTuple


class Dependency(NamedTuple):
    package: str
    least: str
    below: str = ""

    @property
    def module(self) -> str:
        return self.package.replace("-", "_")

    def allows(self, version: str) -> bool:
        is_too_new = bool(self.below) and _numbers(version) >= _numbers(self.below)
        return _numbers(version) >= _numbers(self.least) and not is_too_new

    def __str__(self) -> str:
        return f"{self.package}>={self.least}" + (f",<{self.below}" if self.below else "")


ESSENTIAL = (
    Dependency("jsonschema-rs", "0.35"),
    Dependency("msgspec", "0.19"),
    Dependency("pydantic", "2.11", "3"),
    Dependency("typing-extensions", "4.12"),
)
FOR_HELPERS = (
    Dependency("aiohttp", "3.14"),
    Dependency("jinja2", "3.1.6"),
    Dependency("python-dotenv", "1.0"),
    Dependency("yarl", "1.17"),
)
"""Imported only when a block uses HTTP, templates or a `.env` file."""


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
