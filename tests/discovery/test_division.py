"""Several children share a slow scan, and find just what one child finds."""

import os
from collections import defaultdict

import pytest

from blockhost.process.cpus import usable_memory
from tests.discovery.harness import block, failures, fresh, names, write

_DISCOVER = """
import sys
from blockhost.discovery import division, scan
from blockhost.discovery.discover import discover
sys.path.append(str(folder / "libraries"))
scan.ALONE_SECONDS = alone
division._SLOW_LIBRARY_SECONDS = 1e-6
result = discover([str(folder / "blocks")], children=children, import_timeout=timeout)
"""

_TRACE = """
import os, pathlib, time
LOG = pathlib.Path(__file__).with_name("log")

def note(name):
    with LOG.open("a") as log:
        log.write(f"{name} {os.getpid()}\\n")

def wait_for(name):
    while not (LOG.exists() and name in LOG.read_text().split()):
        time.sleep(0.005)
"""

_PROVIDER = """
from backend.sdk import BlockCostType, ProviderBuilder
name = "acme"
ProviderBuilder({name}).with_base_cost({amount}, BlockCostType.RUN).build()
"""

_PRICED = """
from typing import Literal
from blockhost import Block, BlockSchemaInput, CredentialsField, CredentialsMetaInput
class Priced(Block):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput[Literal["acme"], Literal["api_key"]] = CredentialsField()
    def __init__(self):
        super().__init__(id="priced", input_schema=self.Input)
    async def run(self, input_data, **kwargs):
        yield "value", 1
"""


def scan(folder, children, *, alone=0, timeout=60):
    return fresh(_DISCOVER, folder=folder, children=children, alone=alone, timeout=timeout)


def project(folder, blocks, libraries=None):
    write(folder / "blocks", blocks)
    write(folder / "libraries", {"trail.py": _TRACE, **(libraries or {})})
    return folder


def trail(call):
    """A line that calls the test's library, in a way that does not make its users a group."""
    return f'exec("import trail; trail.{call}")\n'


def processes(folder):
    """The ids of the processes that noted each name."""
    found = defaultdict(list)
    for line in (folder / "libraries/log").read_text().splitlines():
        name, pid = line.split()
        found[name].append(pid)
    return found


def apart(first, last):
    """Two files that begin in different children, since the first waits for the last."""
    return {"a.py": trail("wait_for('z')") + first, "z.py": trail("note('z')") + last}


def test_files_are_imported_at_the_same_time_and_once(tmp_path):
    files = {f"m{n}.py": trail(f"note('m{n}')") + block(f"M{n}") for n in range(12)}
    files |= apart(block("A", id="twice"), block("Z", id="twice"))
    files |= {"n.py": block("N", id="twice"), "x.py": "\nimport not_installed", "y.py": "def ("}
    shared = scan(project(tmp_path, files), 3)
    noted = processes(tmp_path)
    assert [len(pids) for pids in noted.values()] == [1] * 13
    assert len(shared.blocks) == 12
    assert shared == scan(tmp_path, 1)


def test_a_quick_project_has_one_child(tmp_path):
    files = {f"m{n}.py": trail("note('file')") + block(f"M{n}") for n in range(8)}
    scan(project(tmp_path, files), 4, alone=600)
    assert len(set(processes(tmp_path)["file"])) == 1


def test_a_slow_library_is_loaded_by_one_child(tmp_path):
    files = {f"m{n}.py": "import heavy\n" + block(f"M{n}") for n in range(8)}
    heavy = trail("note('heavy')") + "import time; time.sleep(0.05)"
    catalog = scan(project(tmp_path, files | apart("", ""), {"heavy.py": heavy}), 4)
    assert len(catalog.blocks) == 8
    assert len(processes(tmp_path)["heavy"]) == 1


@pytest.mark.parametrize(
    ("home", "statement"),
    [
        ("_shared.py", "from ._shared import SEEN"),
        ("_shared.py", "from _shared import SEEN"),
        ("__init__.py", "from . import SEEN"),
    ],
)
def test_files_that_share_a_module_are_imported_in_order(tmp_path, home, statement):
    before = f"{statement}\nSEEN.append(1)\n"
    files = {
        f"m{n}.py": block(f"M{n}", before=before, arguments="description=str(len(SEEN))")
        for n in range(5)
    }
    files |= {home: "SEEN = []", "b.py": trail("note('z')"), "A.py": trail("wait_for('z')")}
    catalog = scan(project(tmp_path, files), 3)
    assert [found.description for found in catalog.blocks] == list("12345")


@pytest.mark.parametrize(
    ("files", "amount"),
    [
        (apart(_PROVIDER.format(name="name", amount=3), _PRICED), 3),
        (apart("import acme", _PRICED), 4),
        (apart("", _PRICED) | {"b.py": _PROVIDER.format(name='"acme"', amount=5)}, 5),
        (
            apart(_PROVIDER.format(name="name", amount=6), _PRICED)
            | {"zz.py": _PROVIDER.format(name='"acme"', amount=7)},
            6,
        ),
    ],
    ids=["computed name", "built by a library", "found by its name", "built twice"],
)
def test_a_price_from_another_file_is_the_same(tmp_path, files, amount):
    project(tmp_path, files, {"acme.py": _PROVIDER.format(name='"acme"', amount=4)})
    shared = scan(tmp_path, 3)
    assert not shared.failures
    assert [cost.amount for cost in shared.blocks[0].costs] == [amount]
    assert shared == scan(tmp_path, 1)


@pytest.mark.parametrize(
    ("library", "use"),
    [
        ("import os; os.environ['GREETING'] = 'yes'", "import os; TEXT = os.getenv('GREETING')"),
        ("import sys; sys.path.append(__file__[:-3] + '_more')", "from hidden import TEXT"),
        ("import package.part", "import package; TEXT = package.part.TEXT"),
    ],
    ids=["variable", "search path", "submodule"],
)
def test_a_file_that_relies_on_an_earlier_one_is_the_same(tmp_path, library, use):
    files = apart("import setup", block("Z", before=use + "\n", arguments="description=TEXT"))
    others = dict.fromkeys(["setup_more/hidden.py", "package/part.py"], "TEXT = 'yes'")
    shared = scan(project(tmp_path, files, {"setup.py": library, **others}), 2)
    assert [found.description for found in shared.blocks] == ["yes"]
    assert shared == scan(tmp_path, 1)


def test_a_file_that_reaches_for_others_keeps_the_scan_in_one_child(tmp_path):
    files = {f"m{n}.py": trail("note('file')") + block(f"M{n}") for n in range(8)}
    scan(project(tmp_path, files | {"z.py": "import sys; sys.path.append('/none')"}), 4)
    assert len(processes(tmp_path)["file"]) == 8
    assert len(set(processes(tmp_path)["file"])) == 1


@pytest.mark.parametrize("culprit", ["a.py", "z.py"])
def test_a_crash_is_blamed_on_its_file(tmp_path, culprit):
    files = apart(block("A"), block("Z")) | {"m.py": block("M")}
    files[culprit] = files[culprit].splitlines()[0] + "\nimport os\nos._exit(3)\n"
    shared = scan(project(tmp_path, files), 3)
    assert {name: item.line for name, item in failures(shared).items()} == {culprit: 3}
    assert len(shared.blocks) == 2
    assert shared == scan(tmp_path, 1)


@pytest.mark.slow
def test_a_hang_in_a_later_child_is_blamed_on_its_file_and_waited_for_once(tmp_path):
    files = apart(block("A"), "import time\ntime.sleep(600)\n") | {"m.py": block("M")}
    catalog = scan(project(tmp_path, files), 2, timeout=5)
    assert names(catalog) == ["A", "M"]
    assert failures(catalog)["z.py"].line == 3
    assert "timed out" in failures(catalog)["z.py"].message
    assert len(processes(tmp_path)["z"]) == 1


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/pod/box", "pod/memory.max"), ("4:memory:/box", "memory/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit_is_found(tmp_path, membership, file):
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    write(tmp_path, {"proc/self/cgroup": membership, "sys/fs/cgroup/pod/box/memory.max": "max"})
    assert usable_memory(tmp_path) == machine
    write(tmp_path, {f"sys/fs/cgroup/{file}": "4096\n"})
    assert usable_memory(tmp_path) == 4096
