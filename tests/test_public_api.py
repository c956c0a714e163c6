"""What users may import is described in the manual."""

import importlib
import re

import pytest

from tests.support.pages import ROOT


@pytest.mark.parametrize(
    ("module", "pages"),
    [
        ("blockhost", "docs/*.md"),
        ("blockhost.client", "clients/python/README.md"),
        ("blockhost.testing", "docs/testing-blocks.md"),
    ],
)
def test_each_export_exists_and_is_described(module, pages):
    package = importlib.import_module(module)
    text = " ".join(page.read_text(encoding="utf-8") for page in ROOT.glob(pages))
    exports = set(package.__all__) - {"__version__"}
    assert [name for name in exports if not hasattr(package, name)] == []
    assert exports - set(re.findall(r"\w+", text)) == set()
