"""When a requirements file counts as changed, and what the worker's own requirements are."""

import re
import tomllib
from pathlib import Path

import pytest

from blockhost.environments.dependencies import ESSENTIAL, FOR_HELPERS, Dependency
from blockhost.environments.errors import EnvironmentFailed, quoted
from blockhost.environments.requirements import digest

ROOT = Path(__file__).parents[2]


def digest_of(folder, text, encoding="utf-8"):
    (folder / "requirements.txt").write_bytes(text.encode(encoding))
    return digest(str(folder / "requirements.txt"))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("six\r\nnumpy<2", "utf-8-sig"),
        ("six\r\nnumpy<2\r\n", "utf-16"),
        ("# Why.\n\n  six  # And why.\nnumpy\\\n<2\n", "utf-8"),
    ],
)
def test_the_way_a_file_is_saved_does_not_count(tmp_path, text, encoding):
    assert digest_of(tmp_path, text, encoding) == digest_of(tmp_path, "six\nnumpy<2\n")
    assert digest_of(tmp_path, text, encoding) != digest_of(tmp_path, "six\nnumpy<3\n")


@pytest.mark.parametrize(
    ("line", "changed"),
    [
        ("-r more/a.txt", "more/a.txt"),
        ("-rmore/a.txt  # A comment.", "more/b.txt"),
        ("--requirement=more/a.txt", "more/b.txt"),
        ("-c more/b.txt", "more/b.txt"),
        ("--constraint 'more/b.txt'", "more/b.txt"),
        ("lib-1-py3-none-any.whl", "lib-1-py3-none-any.whl"),
        ("./lib-1-py3-none-any.whl[fast] ; os_name == 'posix'", "lib-1-py3-none-any.whl"),
        ("lib @ file://{}/lib-1-py3-none-any.whl --hash=sha256:00", "lib-1-py3-none-any.whl"),
        ("-e ./more", "more/pyproject.toml"),
        ("./more[fast]", "more/setup.py"),
        ("--find-links more", "more/lib-2-py3-none-any.whl"),
    ],
)
def test_what_a_file_includes_counts(tmp_path, line, changed):
    (tmp_path / "more").mkdir()
    for name in ("more/b.txt", "more/pyproject.toml", "lib-1-py3-none-any.whl"):
        (tmp_path / name).write_text("one")
    (tmp_path / "more/a.txt").write_text("-r b.txt\n-r a.txt\n-r https://example.invalid/c.txt")
    before = digest_of(tmp_path, line.format(tmp_path))
    (tmp_path / "more/block.py").write_text("# No package is made of this.")
    assert digest_of(tmp_path, line.format(tmp_path)) == before
    (tmp_path / changed).write_text("another")
    assert digest_of(tmp_path, line.format(tmp_path)) != before


def test_a_missing_include_is_named(tmp_path):
    with pytest.raises(EnvironmentFailed, match=r"cannot read .*base\.txt: No such file"):
        digest_of(tmp_path, "-r base.txt")


def test_a_failure_does_not_show_the_password_of_an_index():
    output = b"error:\n  https://me:p@ss@index.example/simple failed"
    assert quoted(output) == "error: https://****@index.example/simple failed"
    output = b"https://me:a/b@index.example/x https://files.example:8443/a.whl?token=hidden failed"
    assert quoted(output) == "https://****@index.example/x https://files.example:8443/a.whl failed"
    assert quoted(b"git+https://git.example:8443/a@v1") == "git+https://git.example:8443/a@v1"


def test_versions_are_compared_as_numbers():
    versions = ["2.9.2", "2.11", "2.11.0b1", "2.100.1", "3.0.0"]
    assert list(filter(Dependency("pydantic", "2.11", "3").allows, versions)) == versions[1:4]


def test_the_workers_packages_are_those_of_the_project_and_of_the_page():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {str(each) for each in (*ESSENTIAL, *FOR_HELPERS)} <= set(declared)
    rows = (ROOT / "docs/environments.md").read_text().split("| Needed for |")[1].splitlines()[2:4]
    assert [re.findall(r"`(\S+>=\S+)`", row) for row in rows] == [
        list(map(str, group)) for group in (ESSENTIAL, FOR_HELPERS)
    ]
