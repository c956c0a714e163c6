import pytest

from tests.discovery.harness import block, failures, find, in_worker, names, value_of, write


@pytest.fixture
def folder(tmp_path):
    user = block("User", before="from ._helper import word\n", value="word()")
    files = {"user.py": user, "_helper.py": "def word(): return 'one'", "other.py": block("Other")}
    return write(tmp_path, files)


def edit(folder, previous, files):
    return find(write(folder, files), previous=previous)


def test_edits_additions_and_removals_are_taken(folder):
    first = find(folder)
    (folder / "other.py").unlink()
    second = edit(folder, first, {"_helper.py": "def word(): return 'two'", "n.py": block("New")})
    assert (names(second), second.failures) == (["New", "User"], [])
    assert (value_of(first, "User"), value_of(second, "User")) == ("one", "two")


@pytest.mark.parametrize(
    ("files", "reported"),
    [
        ({"user.py": "def ("}, {"user.py"}),
        ({"user.py": "import os; os.abort()"}, {"user.py"}),
        ({"user.py": block("User", init="1 / 0")}, {"user.py"}),
        ({"user.py": block("Renamed", init="1 / 0")}, {"user.py"}),
        ({"_helper.py": "1 / 0"}, {"user.py", "_helper.py"}),
        ({"_helper.py": "def renamed(): pass"}, {"user.py"}),
        (
            {"_helper.py": "from . import _new", "_new.py": "1 / 0"},
            {"user.py", "_helper.py", "_new.py"},
        ),
        ({"copy.py": block("Copy", id="user")}, {"user.py", "copy.py"}),
        ({"a.py": block("User"), "b.py": block("User")}, {"user.py", "a.py", "b.py"}),
    ],
)
def test_a_broken_edit_is_reported_while_the_last_good_version_serves(folder, files, reported):
    catalog = edit(folder, find(folder), {**files, "other.py": block("Other", value="'edited'")})
    assert set(failures(catalog)) == reported
    assert "last good version" in failures(catalog)["user.py"].message
    assert names(catalog) == ["Other", "User"]
    assert in_worker(catalog, "result = run('User'), run('Other')") == ("one", "edited")


def test_the_last_good_version_outlasts_several_broken_edits(folder):
    catalog = find(folder)
    (folder / "_helper.py").unlink()
    for files in ({}, {"_helper.py": "def ("}, {"user.py": "1 / 0"}):
        catalog = edit(folder, catalog, files)
        assert "user.py" in failures(catalog)
        assert value_of(catalog, "User") == "one"
    catalog = edit(folder, catalog, {"user.py": block("User", value="2"), "_helper.py": ""})
    assert (catalog.failures, value_of(catalog, "User")) == ([], 2)


def test_a_good_edit_is_taken_although_its_helper_broke(folder):
    user = block("User", before="from ._helper import word\n", value="word() + '!'")
    catalog = edit(folder, find(folder), {"user.py": user, "_helper.py": "def ("})
    assert value_of(catalog, "User") == "one!"


def test_a_new_broken_file_is_only_reported(folder):
    catalog = edit(folder, find(folder), {"new.py": "1 / 0"})
    assert names(catalog) == ["Other", "User"]
    assert failures(catalog)["new.py"].message == "ZeroDivisionError: division by zero"


def test_a_new_broken_package_init_is_taken_back(tmp_path):
    first = find(write(tmp_path, {"sub/a.py": block("A")}))
    catalog = edit(tmp_path, first, {"sub/__init__.py": "1 / 0"})
    assert (set(failures(catalog)), value_of(catalog, "A")) == ({"__init__.py", "a.py"}, "ok")


def test_a_file_that_ends_its_process_is_tried_again_only_with_reason(tmp_path):
    dies = "import os\nfrom . import helper\nopen(__file__ + '.runs', 'a').write('x')\nos._exit(1)"
    catalog = find(write(tmp_path, {"dies.py": dies, "helper.py": ""}))
    runs = []
    for files in ({"other.py": ""}, {"helper.py": "x = 1"}, {}):
        catalog = edit(tmp_path, catalog, files)
        assert failures(catalog)["dies.py"].line == 4
        runs.append(len((tmp_path / "dies.py.runs").read_text()))
    assert runs == [1, 2, 3]
