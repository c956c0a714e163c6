import re

import pytest

from tests.discovery.harness import fresh, write
from tests.testing.kit import HEADER, pytest_in, source

USER_TEST = """
from backend.blocks.vendor.good import GoodBlock
from blockhost.testing import load_blocks, run_block_sync

def test_mine():
    assert run_block_sync(GoodBlock).pairs == [("value", 1)]
    assert load_blocks("blocks/one.py")
"""


@pytest.fixture
def project(tmp_path):
    imports = "from ._api import ONE\nfrom backend.blocks.vendor import _api\n"
    return write(
        tmp_path,
        {
            "pytest.ini": "[pytest]\ntestpaths = tests\nblockhost_paths = blocks\n",
            "blocks/vendor/__init__.py": "from backend.sdk import Block\n",
            "blocks/vendor/_api.py": "ONE = 1\n",
            "blocks/vendor/good.py": HEADER
            + imports
            + source("GoodBlock", 'yield "value", ONE')
            + source("BareBlock", test_output=None),
            "blocks/one.py": HEADER + source("WrongBlock", 'yield "value", 2'),
            "blocks/broken.py": "import no_such_vendor\n",
            "tests/conftest.py": "from backend.blocks.vendor._api import ONE\n",
            "tests/test_mine.py": USER_TEST,
        },
    )


def outcomes(result):
    return dict(re.findall(r"(?m)^(\S+::\w+) ([A-Z]+)", result.stdout))


def test_fixtures_are_collected_beside_the_users_tests(project):
    result = pytest_in(project, "-v")
    assert outcomes(result) == {
        "tests/test_mine.py::test_mine": "PASSED",
        "blocks/vendor/good.py::GoodBlock": "PASSED",
        "blocks/vendor/good.py::BareBlock": "SKIPPED",
        "blocks/one.py::WrongBlock": "FAILED",
        "blocks/broken.py::load": "FAILED",
    }, result.stdout + result.stderr
    assert "got       'value', 2" in result.stdout
    assert "no_such_vendor" in result.stdout


@pytest.mark.parametrize(
    ("argument", "names"),
    [
        ("blocks/vendor/good.py::GoodBlock", ["GoodBlock"]),
        ("blocks/vendor", ["GoodBlock", "BareBlock"]),
        ("tests", ["test_mine"]),
    ],
)
@pytest.mark.slow
def test_arguments_select_as_they_do_for_tests(project, argument, names):
    result = pytest_in(project, "-v", argument)
    assert [node.partition("::")[2] for node in outcomes(result)] == names
    assert result.returncode == 0


def test_the_flag_needs_no_configuration(tmp_path):
    write(tmp_path, {"blocks/one.py": HEADER + source("OneBlock") + source("TwoBlock")})
    result = pytest_in(tmp_path, "-v", "--blockhost", "blocks", "-k", "Two")
    assert outcomes(result) == {"blocks/one.py::TwoBlock": "PASSED"}, result.stdout
    missing = pytest_in(tmp_path, "--blockhost=typo")
    assert missing.returncode == pytest.ExitCode.USAGE_ERROR
    assert "typo does not exist" in missing.stderr


def test_unasked_the_plugin_loads_and_collects_nothing(tmp_path):
    test = """
        import importlib.util, sys
        def test_it():
            ours = {name for name in sys.modules if name.startswith(("blockhost.", "pydantic"))}
            assert ours == {"blockhost._version", "blockhost.testing", "blockhost.testing.plugin"}
            assert importlib.util.find_spec("backend") is None
    """
    write(tmp_path, {"test_it.py": test, "blocks/one.py": HEADER + source("OneBlock")})
    assert outcomes(pytest_in(tmp_path, "-v")) == {"test_it.py::test_it": "PASSED"}


def test_load_blocks_needs_no_plugin(project):
    code = """
        from blockhost.testing import LoadError, load_blocks, run_block_sync
        blocks = load_blocks(folder / "one.py")
        from backend.blocks.one import WrongBlock
        result = [blocks == load_blocks(folder / "one.py") == {"WrongBlock": WrongBlock}]
        result.append(run_block_sync(WrongBlock).pairs)
        try:
            load_blocks(folder)
        except LoadError as error:
            result.append(str(error))
    """
    same, pairs, error = fresh(code, folder=project / "blocks")
    assert (same, pairs) == (True, [("value", 2)])
    assert "broken.py:1: needs the Python package" in error
