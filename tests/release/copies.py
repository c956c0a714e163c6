"""Edits a copy of the sources, for the tests that show that each check can fail."""

import re


def replace(folder, pattern, changes):
    """Applies each regular expression to every matching file, wherever the text now lives."""
    texts = {path: path.read_text(encoding="utf-8") for path in folder.glob(pattern)}
    for old, new in changes.items():
        holders = [path for path, text in texts.items() if re.search(old, text)]
        assert holders, f"no {pattern} in {folder} contains {old}, so choose another change"
        for path in holders:
            texts[path] = re.sub(old, new, texts[path])
            path.write_text(texts[path], encoding="utf-8")


def append(path, text):
    with path.open("a", encoding="utf-8") as file:
        file.write(text)
