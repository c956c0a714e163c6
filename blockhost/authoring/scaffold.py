"""Writes the file of a new block."""

import keyword
import re
import sys
import unicodedata
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from string import Template

from blockhost._errors import ConfigError, UserError
from blockhost.process.block_files import is_passed_over

_MAX_NAME = 60
_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*|\d+")
# A file of such a name would hide the package from a program that is started in its folder.
_TAKEN = {*sys.stdlib_module_names, "backend", "blockhost", "pydantic", "pytest", "setup"}
_EXAMPLE = "name it in letters and digits, as in `blockhost new SendInvoice`"

_TEMPLATE = Template("""\
from typing import Any

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    SchemaField,
)


class $name(Block):
    class Input(BlockSchemaInput):
        name: str = SchemaField(description="Whom to greet.")
        greeting: str = SchemaField(description="The opening word.", default="Hello")

    class Output(BlockSchemaOutput):
        message: str = SchemaField(description="The whole greeting.")

    def __init__(self) -> None:
        super().__init__(
            # Callers find the block by this id, so never change it.
            id="$id",
            description="Greets someone by name.",
            categories={BlockCategory.TEXT},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"name": "world"},
            test_output=[("message", "Hello, world!")],
        )

    async def run(self, input_data: Input, **kwargs: Any) -> BlockOutput:
        if not input_data.name.strip():
            raise ValueError("The name is empty")
        yield "message", f"{input_data.greeting}, {input_data.name}!"
""")


@dataclass(frozen=True)
class NewBlock:
    name: str
    id: str
    path: str


def write_block(spelling: str, folder: Path) -> NewBlock:
    name, module = names_for(spelling)
    path = folder / f"{module}.py"
    block = NewBlock(name, str(uuid.uuid4()), str(path))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _require_free(name, path)
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEMPLATE.substitute(name=name, id=block.id))
    except OSError as error:
        reason = "it is not a folder" if folder.is_file() else error.strerror
        raise UserError(f"cannot write to {folder}: {reason}", "choose another --dir") from None
    return block


def names_for(spelling: str) -> tuple[str, str]:
    """Returns the names of the class and the module, such as SendInvoiceBlock and send_invoice."""
    words = _words(spelling)
    name = "".join(word if word.isupper() else word.capitalize() for word in words) + "Block"
    module = "_".join(words).lower()
    if keyword.iskeyword(module) or module in _TAKEN or is_passed_over(f"{module}.py"):
        module = f"block_{module}" if words[0].lower() == "test" else module
        module += "_block" if module.endswith("_test") or not module.startswith("block_") else ""
    return name, module


def _words(spelling: str) -> list[str]:
    if "/" in spelling:
        raise ConfigError(f"{spelling!r} is a path, not a name", "give the folder with --dir")
    letters = unicodedata.normalize("NFKD", spelling.strip().removesuffix(".py").replace("ß", "ss"))
    text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    # A name that is all capitals has no acronym to keep.
    words: list[str] = _WORD.findall(text.lower() if text.isupper() else text)
    if words and words[-1].lower() == "block":
        words.pop()
    if any(letter.isalnum() and not letter.isascii() for letter in text):
        problem = "has letters outside the English alphabet"
    elif not words:
        problem = "does not say what the block does"
    elif words[0].isdigit():
        problem = "begins with a digit, which a class name cannot"
    elif len("".join(words)) > _MAX_NAME:
        problem = f"is longer than {_MAX_NAME} letters"
    else:
        return words
    raise ConfigError(f"the name {spelling[:80]!r} {problem}", _EXAMPLE)


def _require_free(name: str, path: Path) -> None:
    hint = "choose another name or --dir; nothing was written"
    for rival in (path, path.with_suffix("")):
        if rival.is_symlink() or (rival.exists() if rival == path else any(rival.glob("*.py"))):
            raise UserError(f"{rival} already exists", hint)
    # Two blocks of one name would both fail to load.
    for other in filter(Path.is_file, path.parent.glob("*.py")):
        with suppress(OSError):
            if re.search(rf"(?m)^class {name}\b".encode(), other.read_bytes()):
                raise UserError(f"{other} already defines {name}", hint)
