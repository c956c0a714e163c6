"""The chart in the docs: a panel of bars for each kind of work, as SVG."""

from collections.abc import Iterator

from benchmarks.stats import Spread
from benchmarks.tables import amount, label

# Each panel has a title, a row, and the text that follows the server's name in that row's cases.
_PANELS = [
    ("A tiny run, 32 at once", "tiny", ""),
    ("A value of 200 streams that each yield 50 a second", "paced", ""),
    ("A run in a batch of 5,000 (FastAPI: single calls)", "batch", ""),
    ("A value in a stream of 50,000", "stream", ""),
    ("A 1 MB value, in and out", "large", " 1 MB"),
    ("A 16 MB value, in and out", "large", " 16 MB"),
]
_OURS_FIRST = ("session", "blockhost", "floor", "fastapi", "fastapi unstreamed", "mcp")
_WIDTH, _MARGIN, _BARS_LEFT, _BARS_WIDTH, _LINE = 720, 24, 144, 470, 22
_INK, _FAINT, _OURS, _THEIRS = "#1f2328", "#59636e", "#2f6fde", "#b6bec8"
_TITLE = "Server CPU for the same work: shorter is better"
_NOTE = "Bars are medians, and lines span all rounds. Each panel has its own scale."


def draw(results: dict) -> str:
    parts = [_text(_MARGIN, 34, _TITLE, size=17, bold=True), _text(_MARGIN, 54, _NOTE, _FAINT)]
    top = 90
    for title, row, suffix in _PANELS:
        cases = results["rows"].get(row, {})
        bars = {
            server: Spread.of([sample["cpu_us"] for sample in cases[server + suffix]])
            for server in _OURS_FIRST
            if server + suffix in cases
        }
        if not bars:
            continue
        parts += [_text(_MARGIN, top, title, bold=True), *_bars(bars, top + _LINE)]
        top += _LINE * (len(bars) + 1) + 14
    height = top - 12
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
            f'viewBox="0 0 {_WIDTH} {height}" font-family="Helvetica, Arial, sans-serif">',
            f"<title>{_TITLE}</title>",
            _box(0, 0, _WIDTH, height, "#ffffff"),  # The text needs this on a dark page.
            *parts,
            "</svg>\n",
        ]
    )


def _bars(bars: dict[str, Spread], top: int) -> Iterator[str]:
    scale = _BARS_WIDTH / max(spread.high for spread in bars.values())
    for place, (server, spread) in enumerate(bars.items()):
        y = top + place * _LINE
        low, high = _BARS_LEFT + spread.low * scale, _BARS_LEFT + spread.high * scale
        colour = _OURS if server in ("blockhost", "session") else _THEIRS
        yield _text(_MARGIN, y, label(server), _FAINT)
        yield _box(_BARS_LEFT, y - 12, spread.median * scale, 15, colour)
        yield _box(low, y - 5, high - low, 1, _INK)
        yield _text(high + 8, y, amount("cpu_us", spread, with_range=False))


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: int, text: str, colour=_INK, *, size=13, bold=False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.1f}" y="{y}" font-size="{size}" fill="{colour}"{weight}>{text}</text>'
