"""Writes a large folder of blocks whose libraries are slow to import."""

from pathlib import Path

LIBRARIES = 40

# About 50 ms of computation, which is what a middling library takes to import.
_LIBRARY = "TABLE = sum(n * n for n in range(1_000_000))\n"
_BLOCK = """\
import slow_library_{library}

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, SchemaField


class Many{number}Block(Block):
    class Input(BlockSchemaInput):
        text: str = SchemaField(description="Any text.")
        count: int = SchemaField(description="Any number.", default=1)

    class Output(BlockSchemaOutput):
        total: int = SchemaField(description="A number from the library.")

    def __init__(self):
        super().__init__(
            id="0b0c5a52-6f0e-4a53-9d58-{number:012}",
            description="One of many.",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, **kwargs):
        yield "total", slow_library_{library}.TABLE
"""


def write(folder: Path, count: int) -> tuple[Path, Path]:
    """Returns the folder of the blocks, and that of their libraries.

    Files that are already right stay untouched, so that their cached bytecode stays valid.
    """
    blocks, libraries = folder / "blocks", folder / "libraries"
    texts = {libraries / f"slow_library_{n}.py": _LIBRARY for n in range(LIBRARIES)}
    for number in range(count):
        # Neighbouring files share a library, as the blocks for one service do.
        library = number * LIBRARIES // count
        texts[blocks / f"block_{number:04}.py"] = _BLOCK.format(number=number, library=library)
    for path, text in texts.items():
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    return blocks, libraries
