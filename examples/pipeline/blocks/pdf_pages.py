"""Reads the text out of a PDF."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from pypdf import PdfReader
from pypdf.errors import PyPdfError

from blockhost import Block, BlockCategory, BlockSchemaInput, BlockSchemaOutput, File, SchemaField


class Page(BaseModel):
    number: int
    text: str


class PdfPagesBlock(Block):
    class Input(BlockSchemaInput):
        document: File = SchemaField(description="A PDF.")

    class Output(BlockSchemaOutput):
        page: Page = SchemaField(description="Each page that has text. The first is number 1.")

    def __init__(self) -> None:
        super().__init__(
            id="5f0c2b7e-91d4-4a63-8e1b-c7a04d3f6e28",
            description="Reads the text of each page of a PDF.",
            categories={BlockCategory.TEXT},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"document": Path(__file__).parents[1] / "handbook/handbook.pdf"},
            test_output=[("page", Page)] * 12,
        )

    # A plain `def` runs in a thread, so a slow page holds up no other run.
    def run(self, input_data: Input, **kwargs: object) -> Iterator[tuple[str, object]]:
        document = input_data.document
        try:
            # Given a path, pypdf would read the whole file into memory.
            with document.open() as stream:
                for number, page in enumerate(PdfReader(stream).pages, start=1):
                    if text := storable(page.extract_text()).strip():
                        yield "page", Page(number=number, text=text)
        except PyPdfError as error:
            yield "error", f"{document.name} cannot be read as a PDF: {error}"


def storable(text: str) -> str:
    """Replaces what a PDF's fonts can give and PostgreSQL refuses: NUL and lone surrogates."""
    return text.replace("\0", " ").encode(errors="replace").decode()
