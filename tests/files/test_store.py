"""The store's rules, the stored format and the handling of names, with no host."""

import errno
import json
import os
import random
import shutil
from pathlib import Path

import pytest

from blockhost.cli.run.files import local_name
from blockhost.model.files import FORMAT, as_label, label_problem, map_files, safe_name
from blockhost.storage.files.disk import DiskBackend
from blockhost.storage.files.errors import NoRoom, NoSuchFile
from blockhost.storage.files.ledger import Ledger
from blockhost.storage.files.store import FileStore, explained
from tests.support.files import UNKNOWN, on_disk, sha256

SAMPLE = "bhfile_0123456789abcdef0123456789abcdef"


@pytest.fixture
def store(tmp_path):
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path, dirs_exist_ok=True)
    return FileStore(DiskBackend(lambda: tmp_path), lambda: tmp_path, 60, 100, 100)


def test_format_1_opens(store):
    info = store.find(SAMPLE, "")
    with store.open(info) as reader:
        assert (info.name, reader.read(), info.sha256) == ("é.txt", b"hello", sha256(b"hello"))


def test_a_sweep_removes_only_what_is_ours_and_old(store, tmp_path):
    for name in ("notes.txt", UNKNOWN):
        (tmp_path / name).touch()
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    store.find(SAMPLE, "")
    store.sweep()
    assert on_disk(tmp_path) == [SAMPLE, SAMPLE + ".json", "notes.txt"]
    os.utime(tmp_path / f"{SAMPLE}.json", (0, 0))
    store.sweep()
    assert on_disk(tmp_path) == ["notes.txt"]


def test_a_listing_does_not_undo_what_happened_while_it_was_made():
    ledger = Ledger(10)
    ledger.begin_count()
    for ref, size in (("added", 3), ("deleted", 4)):
        ledger.hold(ref)
        ledger.reserve(ref, size)
        ledger.release(ref)
    ledger.forget("deleted")
    ledger.end_count({"deleted": 4, "another host's": 2})
    ledger.reserve("fits", 5)
    with pytest.raises(NoRoom):
        ledger.reserve("one more", 1)
    assert not ledger.begin_expiry("added") and ledger.begin_expiry("another host's")
    with pytest.raises(NoSuchFile):
        ledger.hold("another host's")


def test_no_label_becomes_a_path(tmp_path):
    dice = random.Random(0)
    parts = ["..", ".", "/", "\\", "-", "~", "\0", "\x1b", "\u202e", "\udc80", "é" * 150, "a", " "]
    for _ in range(2000):
        label = "".join(dice.choices(parts, k=dice.randrange(6)))
        assert not label_problem(as_label(label), "")
        for name in (safe_name(label), local_name(label)):
            assert Path(os.path.normpath(tmp_path / name)).parent == tmp_path
            assert len(name.encode()) <= 255
        assert local_name(label).isprintable() and local_name(label)[0] not in ".-"


def test_files_are_found_by_the_schema():
    file = {"type": "string", "format": FORMAT}
    tree = {"type": "object", "properties": {"leaf": file, "more": {"$ref": "#/$defs/Tree"}}}
    properties = {
        "tree": {"$ref": "#/$defs/Tree"},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}, file]},
        "maybe": {"anyOf": [file, {"type": "null"}]},
        "either": {"anyOf": [file, {"type": "string"}]},
        "free": {},
    }
    text = '{"tree": {"more": {"leaf": %s}}, "pair": ["a", %s], "maybe": %s, "either": %s, '
    text += '"free": ["a"]}'
    schema = {"type": "object", "properties": properties, "$defs": {"Tree": tree}}
    marked = map_files(schema, json.loads(text % (('"a"',) * 4)), lambda _, must: must)
    assert marked == json.loads(text % ("true", "true", "true", "false"))


def test_a_disk_that_has_become_read_only_has_no_room():
    with pytest.raises(NoRoom, match="Read-only"), explained():
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))


def test_format_2_has_an_owner(store, tmp_path):
    shutil.copytree(Path(__file__).parent / "format-2", tmp_path, dirs_exist_ok=True)
    assert store.find(SAMPLE, "billing").name == "é.txt"
    for other in ("", "staff"):
        for call in (store.find, store.delete):
            with pytest.raises(NoSuchFile):
                call(SAMPLE, other)
