import pytest

from tests.discovery.harness import block, failures, find, in_worker, names, value_of, write


def test_paths_merge_into_one_package(tmp_path):
    imports = """
        import backend.blocks.shared.one
        from . import two
        from ..shared.one import ONE
        from .._base import BlockType
        from ...util import json
    """
    user = block("User", before=imports, value="json.dumps([ONE, two.TWO])")
    first = write(tmp_path / "a", {"shared/one.py": "ONE = 1"})
    second = write(tmp_path / "b", {"shared/two.py": "TWO = 2", "shared/user.py": user})
    assert value_of(find(first, second), "User") == "[1,2]"


def test_files_as_editors_save_and_name_them(tmp_path):
    text = block("NAME", value='"é"')
    files = {
        "bom.py": text.replace("NAME", "A").encode("utf-8-sig"),
        "crlf.py": text.replace("\n", "\r\n").replace("NAME", "B").encode(),
        "utf16.py": block("H", value='"é"').encode("utf-16"),
        "latin.py": ("# coding: latin-1\n" + text.replace("NAME", "C")).encode("latin-1"),
        "My block (2).py": text.replace("NAME", "D").rstrip(),
        "v1.2/a.b#c.py": text.replace("NAME", "E"),
        "größe.py": text.replace("NAME", "F"),
        "bad\udcff.py": text.replace("NAME", "G"),
    }
    for number, (name, content) in enumerate(files.items()):
        content = content if isinstance(content, bytes) else content.encode()
        write(tmp_path, {name: content.replace(b"'name'", b"'%d'" % number)})
    catalog = find(tmp_path)
    assert [found.line for found in catalog.blocks] == [3, 3, 4, 3, 3, 3, 3, 3]
    assert in_worker(catalog, "result = [run(name) for name in 'ABCDEFGH']") == ["é"] * 8


def test_later_edits_change_neither_the_code_nor_its_tracebacks(tmp_path):
    lazy = '__import__("importlib").import_module("backend.blocks.helper").fail()'
    helper = "def fail():\n    raise KeyError('first')\n"
    catalog = find(write(tmp_path, {"a.py": block("A", value=lazy), "helper.py": helper}))
    write(tmp_path, {"helper.py": "\n\n\ndef fail(): return 'second'", "added.py": ""})
    (tmp_path / "a.py").unlink()
    trace, source, added = in_worker(
        catalog,
        """
        import inspect, traceback
        try:
            run("A")
        except KeyError:
            trace = traceback.format_exc()
        try:
            import backend.blocks.added as added
        except ImportError as error:
            added = str(error)
        result = trace, inspect.getsource(load_class("backend.blocks.a", "A")), added
        """,
    )
    assert f"{tmp_path}/helper.py\", line 2, in fail\n    raise KeyError('first')" in trace
    assert source.startswith("class A(Block):")
    assert "not among the files that were loaded" in added
    assert not list(tmp_path.rglob("__pycache__"))


def test_data_files_and_test_helpers_beside_a_block_are_found(tmp_path):
    before = "import importlib.resources, pathlib, pkgutil\nfrom .test_data import SAMPLE\n"
    value = """[
        pathlib.Path(__file__).with_name("data.txt").read_text(),
        importlib.resources.files(__package__).joinpath("data.txt").read_text(),
        SAMPLE,
    ]"""
    for number, folder in enumerate(("", "package/", "plain/")):
        text = block(f"B{number}", before=before, value=value)
        files = {"b.py": text, "data.txt": f"in {folder}", "test_data.py": "SAMPLE = 1"}
        write(tmp_path / folder, files)
    catalog = find(write(tmp_path, {"package/__init__.py": ""}))
    assert in_worker(catalog, "result = [run(f'B{n}') for n in range(3)]") == [
        [f"in {folder}"] * 2 + [1] for folder in ("", "package/", "plain/")
    ]


def test_a_worker_imports_only_what_it_runs(tmp_path):
    files = {"a.py": block("A", before="from . import _h\n"), "_h.py": "", "b.py": block("B")}
    code = "run('A'); result = {m for m in sys.modules if m.startswith('backend.blocks.')}"
    loaded = in_worker(find(write(tmp_path, files)), code)
    assert loaded == {f"backend.blocks.{name}" for name in ("a", "_h", "_base")}


def test_a_single_file_imports_its_siblings_without_serving_them(tmp_path):
    before = "from . import NAME\nfrom .other import Other\nfrom .lib.deep import X\n"
    files = {
        "mine.py": block("Mine", before=before, value="[NAME, X]"),
        "__init__.py": "NAME = 'init'",
        "other.py": block("Other"),
        "lib/deep.py": "X = 1",
        "unrelated.py": "raise SystemExit",
    }
    catalog = find(write(tmp_path, files) / "mine.py")
    write(tmp_path, {"lib/deep.py": "X = 2"})
    assert (names(catalog), catalog.failures) == (["Mine"], [])
    assert value_of(catalog, "Mine") == ["init", 1]


@pytest.mark.parametrize("part", ["vendor", "vendor/issues.py"])
def test_a_part_of_backend_blocks_keeps_its_module_names(tmp_path, part):
    before = "from backend.blocks.vendor._api import X\nfrom ..shared import Shared\n"
    files = {
        "__init__.py": "from backend.util.cache import cached",
        "shared.py": block("Shared"),
        "vendor/_api.py": "X = 5",
        "vendor/issues.py": block("Issues", before=before, value="X"),
    }
    catalog = find(write(tmp_path / "backend/blocks", files) / part)
    assert (names(catalog), catalog.failures) == (["Issues"], [])
    assert value_of(catalog, "Issues") == 5


def test_each_top_level_init_runs_and_may_define_blocks(tmp_path):
    first = write(tmp_path / "a", {"__init__.py": block("One", before="X = 1\n")})
    user = block("User", before="from backend.blocks import X, Y\n", value="X + Y")
    second = write(tmp_path / "b", {"__init__.py": block("Two", before="Y = 2\n"), "u.py": user})
    catalog = find(first, second)
    assert (names(catalog), catalog.failures) == (["One", "Two", "User"], [])
    assert in_worker(catalog, "result = run('Two'), run('User')") == ("ok", 3)


@pytest.mark.parametrize("fault", ["1 / 0", "raise SystemExit(3)", "import os; os._exit(3)"])
def test_a_failing_top_level_init_costs_no_other_file(tmp_path, fault):
    lookup = "from backend.blocks import get_block, get_blocks\n"
    value = "[sorted(get_blocks()), get_block('b').name, get_block('nothing')]"
    files = {
        "__init__.py": f"def get_blocks(): return 'replaced'\n{fault}",
        "_base.py": "raise RuntimeError('never imported')",
        "a.py": block("A", before=lookup, value=value),
        "b.py": block("B"),
        "dies.py": "import os; os._exit(1)",
        "dies_later.py": block("C", init="__import__('os')._exit(1)"),
    }
    catalog = find(write(tmp_path, files))
    assert set(failures(catalog)) == {"__init__.py", "dies.py", "dies_later.py"}
    assert failures(catalog)["__init__.py"].line == 2
    assert failures(catalog)["__init__.py"].message.endswith("are loaded without this one")
    assert value_of(catalog, "A") == [["a", "b"], "B", None]


@pytest.mark.parametrize(
    ("init", "reported"),
    [
        ("from backend.util.cache import cached\ndef get_blocks(): ...", False),
        ("from backend.util.cache import cached", True),
        ("import no_such_vendor\ndef get_blocks(): ...", True),
    ],
)
def test_only_autogpts_own_init_may_fail_unreported(tmp_path, init, reported):
    user = block("A", before="from backend.blocks import get_blocks\n", value="list(get_blocks())")
    catalog = find(write(tmp_path, {"__init__.py": init, "a.py": user}))
    assert list(failures(catalog)) == ["__init__.py"] * reported
    assert value_of(catalog, "A") == ["a"]


def test_a_price_is_found_in_a_provider_that_the_block_does_not_import(tmp_path):
    priced = """
        from typing import Literal
        from blockhost import *
        class Priced(Block):
            class Input(BlockSchemaInput):
                credentials: CredentialsMetaInput[Literal["acme"], Literal["api_key"]] = (
                    CredentialsField()
                )
            def __init__(self):
                super().__init__(id="priced", input_schema=self.Input)
            async def run(self, input_data, **kwargs):
                yield "error", "unused"
    """
    provider = """
        from backend.sdk import BlockCostType, ProviderBuilder
        ProviderBuilder("{}").with_base_cost(7, BlockCostType.RUN).build()
    """
    files = {"a.py": priced, "y.py": provider.format("other"), "z.py": provider.format("acme")}
    catalog = find(write(tmp_path, files))
    assert [cost.amount for cost in catalog.blocks[0].costs] == [7]
    code = """
        from backend.sdk import block_usage_cost
        credits, _ = block_usage_cost(load_class("backend.blocks.a", "Priced")(), {})
        result = credits, "backend.blocks.y" in sys.modules
    """
    assert in_worker(catalog, code) == (7, False)


def test_get_block_imports_just_the_file_with_that_id(tmp_path):
    catalog = find(write(tmp_path, {"a.py": block("A"), "z.py": block("Z", id="the-id")}))
    code = """
        from backend.data.block import get_block
        result = get_block("the-id") is get_block("the-id"), "backend.blocks.a" in sys.modules
    """
    assert in_worker(catalog, code) == (False, False)


@pytest.mark.parametrize(
    "use", ["from .b import Y", "b.Y", "import backend.blocks; backend.blocks.b.Y"]
)
def test_a_cycle_that_works_from_one_end_loads_from_both(tmp_path, use):
    files = {
        "a.py": block("A", before=f"X = 1\nfrom . import b\n{use}\n"),
        "b.py": block("B", before="from .a import X\nY = 2\n", value="X + Y"),
    }
    assert value_of(find(write(tmp_path, files)), "B") == 3


def test_a_linked_file_can_be_imported_under_either_name(tmp_path):
    user = block("User", before="from .config import X\n", value="X")
    write(tmp_path, {"a/config.py": "X = 1", "b/user.py": user})
    (tmp_path / "b/config.py").symlink_to("../a/config.py")
    assert value_of(find(tmp_path), "User") == 1
