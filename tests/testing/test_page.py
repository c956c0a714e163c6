"""Follows docs/testing-blocks.md from top to bottom."""

import json
import shlex

import pytest

from tests.discovery.harness import write
from tests.support.pages import fenced
from tests.testing.kit import command, pytest_in


@pytest.mark.slow
def test_the_examples_work(tmp_path, pytestconfig):
    page = pytestconfig.rootpath / "docs/testing-blocks.md"
    block, test = fenced(page, "python")
    files = {"blocks/stock.py": block, "tests/test_stock.py": test}
    write(tmp_path, files | {"pytest.ini": fenced(page, "ini")[0]})
    for line in "".join(fenced(page, "sh")).splitlines():
        done = command(*shlex.split(line), cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout) == json.loads(fenced(page, "json")[0])
    assert "4 passed" in pytest_in(tmp_path).stdout
