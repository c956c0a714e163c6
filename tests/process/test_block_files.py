import os

import pytest

from blockhost._errors import ConfigError
from blockhost.process.block_files import fingerprint, resolve_roots, snapshot
from tests.discovery.harness import write


def read(*paths):
    return snapshot(resolve_roots([str(path) for path in paths]))


def modules(*paths):
    sources, failures = read(*paths)
    assert not failures
    return [name.removeprefix("backend.blocks") for name in sources]


def test_tests_environments_and_hidden_files_are_passed_over(tmp_path):
    kept = ["_helper.py", "a.py", "examples/e.py", "latest.py", "sub/_base.py", "sub/deep/b.py"]
    passed_over = [
        *("test_a.py", "a_test.py", "conftest.py", "test/x.py", "sub/tests/x.py", "__main__.py"),
        *(".git/x.py", ".#a.py", "._a.py", "__pycache__/x.py", "node_modules/x.py", "notes.txt"),
        *("env/pyvenv.cfg", "env/bin/x.py", "conda/conda-meta/history", "conda/x.py", "_base.py"),
    ]
    write(tmp_path, dict.fromkeys(kept + passed_over, ""))
    os.mkfifo(tmp_path / "pipe.py")
    assert modules(tmp_path) == ["." + name[:-3].replace("/", ".") for name in kept]


def test_a_path_is_taken_whatever_its_name(tmp_path):
    write(tmp_path, {".hidden/tests/a.py": "", "ab_test.py": ""})
    assert modules(tmp_path / ".hidden/tests", tmp_path / "ab_test.py") == [".a", ".ab_test"]


def test_links_add_nothing_twice_and_loops_end(tmp_path):
    root = write(tmp_path / "root", {"real/a.py": "", "../outside/s.py": ""})
    (root / "alias").symlink_to("real")
    (root / "a_link.py").symlink_to("real/a.py")
    (root / "real/loop").symlink_to("..")
    (root / "knot").symlink_to("knot")
    (root / "shared").symlink_to("../outside")
    assert modules(root) == [".real.a", ".shared.s"]


def test_a_config_map_is_read_once_and_its_update_is_noticed(tmp_path):
    write(tmp_path, {"..2026_01/a.py": "old", "..2026_02/a.py": "new"})
    (tmp_path / "..data").symlink_to("..2026_01")
    (tmp_path / "a.py").symlink_to("..data/a.py")
    assert modules(tmp_path) == [".a"]
    before = fingerprint([str(tmp_path)])
    (tmp_path / "..data_tmp").symlink_to("..2026_02")
    (tmp_path / "..data_tmp").rename(tmp_path / "..data")
    assert fingerprint([str(tmp_path)]) != before
    assert read(tmp_path)[0]["backend.blocks.a"].text == b"new"


def test_a_dangling_link_is_a_failure(tmp_path):
    (tmp_path / "gone.py").symlink_to("nowhere.py")
    [failure] = read(tmp_path)[1]
    assert (failure.path, failure.message[:14]) == (str(tmp_path / "gone.py"), "cannot be read")


@pytest.mark.parametrize(
    "files", [("x.py", "x.py"), ("x.py", "x/y.py"), ("x/__init__.py", "x/__init__.py")]
)
def test_two_paths_may_not_provide_one_module(tmp_path, files):
    first, second = write(tmp_path / "a", {files[0]: ""}), write(tmp_path / "b", {files[1]: ""})
    with pytest.raises(ConfigError, match=rf"backend\.blocks\.x: {first}.* and {second}"):
        read(first, second)


def test_overlapping_paths_are_one(tmp_path):
    write(tmp_path, {"a.py": "", "sub/b.py": ""})
    paths = (tmp_path / "sub", tmp_path / "a.py", tmp_path, f"{tmp_path}/")
    assert modules(*paths) == [".a", ".sub.b"]


def test_a_hidden_module_in_one_path_is_a_failure(tmp_path):
    write(tmp_path, dict.fromkeys(["a.py", "a/__init__.py", "b.py", "b/c.py"], ""))
    sources, failures = read(tmp_path)
    assert [source.path for source in sources.values()] == [
        str(tmp_path / name) for name in ("a/__init__.py", "b.py")
    ]
    assert {item.path for item in failures} == {str(tmp_path / name) for name in ("a.py", "b/c.py")}


@pytest.mark.parametrize(("name", "cause"), [("missing", "does not exist"), ("a.txt", "neither")])
def test_a_wrong_path_is_a_configuration_error(tmp_path, name, cause):
    write(tmp_path, {"a.txt": ""})
    with pytest.raises(ConfigError, match=cause):
        read(tmp_path / name)


def test_the_fingerprint_follows_block_files_only(tmp_path):
    root = write(tmp_path / "root", {"a.py": "1"})
    seen = [fingerprint([str(root)])]
    write(root, {"notes.txt": "", "test_a.py": "", ".a.py.swp": ""})
    assert fingerprint([str(root)]) == seen[0]
    for change in (
        lambda: write(root, {"a.py": "22"}),
        lambda: write(root, {"sub/b.py": ""}),
        (root / "a.py").unlink,
        lambda: root.rename(tmp_path / "moved"),
    ):
        change()
        assert fingerprint([str(root)]) not in seen
        seen.append(fingerprint([str(root)]))


def test_the_fingerprint_of_a_file_follows_what_it_imports(tmp_path):
    write(tmp_path, {"a.py": "from .b import x", "b.py": "", "other.py": ""})
    before = fingerprint([str(tmp_path / "a.py")])
    write(tmp_path, {"other.py": "x = 1"})
    assert fingerprint([str(tmp_path / "a.py")]) == before
    write(tmp_path, {"b.py": "x = 1"})
    assert fingerprint([str(tmp_path / "a.py")]) != before
