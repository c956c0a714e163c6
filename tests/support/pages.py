"""Reads the examples out of a page of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]

# What the pages call the host. A test replaces it with the address of its own.
DOCUMENTED_ADDRESS = "127.0.0.1:50051"

TABLE_EXAMPLE_OUTPUT = """\
columns ["city","people"]
row {"city":"Oslo","people":"717710"}
row {"city":"Bergen","people":"291940"}
count 2
"""


def fenced(page, language):
    """The page's examples in this language. A relative path starts at the root."""
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert blocks, f"{page} has no {language} example"
    return blocks
