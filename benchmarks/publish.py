"""Keeps the pages that quote figures in step with results.json."""

import json
import re
from pathlib import Path

from benchmarks import chart, tables
from benchmarks.servers import HERE

RESULTS = HERE / "results.json"


def rounded(results: dict) -> dict:
    """Rounds to five significant digits, which keeps the file readable and loses only noise."""
    return json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.5g}"))


def save(results: dict, path: Path) -> None:
    text = json.dumps(results, indent=2)
    sample_a_line = re.sub(r"(?<=  )\{[^{}]+\}", lambda found: " ".join(found[0].split()), text)
    path.write_text(sample_a_line + "\n", encoding="utf-8")


def pages() -> dict[Path, str]:
    """Returns the text that each page should have."""
    results = json.loads(RESULTS.read_text(encoding="utf-8"))
    readme, manual = HERE.parent / "README.md", HERE.parent / "docs" / "performance.md"
    return {
        readme: fill(readme, headline=tables.headline(results)),
        manual: fill(
            manual,
            targets=tables.targets(results),
            details=tables.details(results),
            setup=tables.setup(results),
        ),
        manual.with_suffix(".svg"): chart.draw(results),
    }


def fill(page: Path, **regions: str) -> str:
    """Returns the page with the text between `<!-- name -->` and `<!-- /name -->` replaced."""
    text = page.read_text(encoding="utf-8")
    for name, content in regions.items():
        before, opening, rest = text.partition(f"<!-- {name} -->")
        _, closing, after = rest.partition(f"<!-- /{name} -->")
        if not closing:
            raise ValueError(f"{page} needs the lines <!-- {name} --> and <!-- /{name} -->")
        text = f"{before}{opening}\n\n{content}\n\n{closing}{after}"
    return text


def write_pages() -> None:
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_pages()
