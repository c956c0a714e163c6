"""The clients that have a version have that of the Python package."""

import re

import pytest

from blockhost import __version__
from tests.clients.drivers import CLIENTS

# The client's name, and the version that follows it in a manifest, a file name or Maven's notation.
NAMED = r'blockhost-client(?:[-:]|",\s*"version": "|</artifactId>\s*<version>)(\d+\.\d+\.\d+)'


@pytest.mark.parametrize(
    "path",
    [
        "typescript/package.json",
        "typescript/package-lock.json",
        "typescript/README.md",
        "java/pom.xml",
        "java/example/pom.xml",
        "java/README.md",
    ],
)
def test_a_client_has_the_version_of_the_package(path):
    assert set(re.findall(NAMED, (CLIENTS / path).read_text(encoding="utf-8"))) == {__version__}
