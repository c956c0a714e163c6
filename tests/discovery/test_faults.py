"""Files that misbehave on import, each of which must cost only itself and its importers."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.discovery.harness import block, failures, find, fresh, in_worker, names, write
from tests.support.host import wait_for

# The fault is on each file's second line.
FAULTS = {
    "raises": ("raise KeyError('k')", "KeyError: 'k'"),
    "syntax": ("def broken(:", "SyntaxError"),
    "exits": ("sys.exit(3)", "sys.exit(3)"),
    "hard_exit": ("print('bye'); os._exit(7)", "status 7 while loading; its last output: bye"),
    "clean_exit": ("os._exit(0)", "status 0"),
    "segfault": ("ctypes.string_at(0)", "SIGSEGV"),
    "aborts": ("os.abort()", "SIGABRT"),
    "stdin": ("input()", "EOFError"),
    "interrupt": ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    "long_text": ("raise ValueError('\\ud800' + 'x' * 10**6)", "ValueError: \\ud800xxx"),
    "bad_text": ("raise type('Odd', (Exception,), {'__str__': None})", "Odd"),
    "recursion": ("f = lambda: f(); f()", "RecursionError"),
    "package": ("import no_such_vendor.client", "package that provides 'no_such_vendor'"),
    "own_name": ("from own_name import Client", "package that provides 'own_name'"),
    "no_module": ("from .nowhere import x", "no path has nowhere.py"),
    "own_base": ("from ._base import Mine", "always comes from blockhost"),
}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    files = {"good.py": block("Good"), "zz.py": block("Last")}
    for name, (code, _) in FAULTS.items():
        files[f"{name}.py"] = f"import ctypes, os, sys\n{code}\n"
        files[f"a_uses_{name}.py"] = f"\n\nfrom . import {name}\n"
    files["killed.py"] = "import os; os.kill(os.getpid(), 9)"
    files["closes.py"] = "import os; os.closerange(0, 1024)"
    files["binary.py"] = bytes(range(256))
    files["optional.py"] = block(
        "Tolerant", before="try:\n    from . import segfault\nexcept ImportError:\n    pass\n"
    )
    return find(write(tmp_path_factory.mktemp("faults"), files))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_has_file_line_and_cause(faulty, name):
    own, importer = failures(faulty)[f"{name}.py"], failures(faulty)[f"a_uses_{name}.py"]
    assert (own.line, own.block, importer.line) == (2, "", 3)
    assert FAULTS[name][1] in own.message
    assert importer.message.startswith(f"depends on {own.path}, line 2: {own.message[:100]}")
    assert len(own.message.encode()) < 8192


def test_the_other_files_are_served(faulty):
    assert names(faulty) == ["Good", "Last", "Tolerant"]
    assert len(faulty.failures) == 2 * len(FAULTS) + 3
    assert "SIGKILL" in failures(faulty)["killed.py"].message
    assert in_worker(faulty, "result = run('Tolerant')") == "ok"


def test_a_hang_or_a_slow_failure_is_waited_for_once(tmp_path):
    note = "open(__file__ + '.runs', 'a').write('x')\n"
    files = {
        "spins.py": f"{note}import re\nre.match('(a+)+$', 'a' * 99 + 'b')",
        "slow.py": f"{note}import time; time.sleep(0.6)\nraise OSError('gave up')",
        "builds.py": block("Stuck", init="__import__('time').sleep(999)") + block("Fine"),
    }
    files |= {f"{n}_{name}": f"from . import {name[:-3]}" for n in "az" for name in list(files)[:2]}
    catalog = find(write(tmp_path, files), import_timeout=2)
    found = failures(catalog)
    assert (names(catalog), len(found)) == (["Fine"], 7)
    assert (found["spins.py"].line, found["z_spins.py"].line, found["z_slow.py"].line) == (3, 1, 1)
    assert "timed out" in found["z_spins.py"].message
    assert (found["builds.py"].block, found["builds.py"].line) == ("Stuck", 7)
    assert (tmp_path / "spins.py.runs").read_text() == "x"
    # Once before the hangs, and once in the child that follows them.
    assert len((tmp_path / "slow.py.runs").read_text()) <= 2


def test_a_file_is_not_blamed_for_a_thread_that_another_left(tmp_path):
    leaves = """
        import os, sys, threading, time
        def later():
            while "backend.blocks.b" not in sys.modules:
                time.sleep(0.01)
            os._exit(9)
        threading.Thread(target=later).start()
    """
    files = {"a.py": leaves, "b.py": block("B", before="import time; time.sleep(0.3)\n")}
    catalog = find(write(tmp_path, files))
    assert (names(catalog), catalog.failures) == (["B"], [])


def test_a_file_that_forks_or_changes_folder_harms_no_other(tmp_path):
    files = {
        "a.py": block("A", before="import os; os.chdir('/'); os.fork()\n"),
        "b.py": block("B", before=f"import os; assert os.getcwd() == {os.getcwd()!r}\n"),
    }
    catalog = find(write(tmp_path, files))
    assert (names(catalog), catalog.failures) == (["A", "B"], [])


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


CALLER = """
import sys
from blockhost.discovery.discover import discover
print("before", end=" ")
catalog = discover(sys.argv[1:], import_timeout=100)
loaded = {name.partition(".")[0] for name in sys.modules} & {"backend", "pydantic", "grpc"}
print([block.name for block in catalog.blocks], catalog.failures, loaded, input())
"""


def test_the_caller_is_untouched_and_nothing_is_left_running(tmp_path):
    noisy = """
        import atexit, os, subprocess, sys, threading, time
        print("x" * 10**6); os.write(1, b"raw"); os.write(2, b"raw"); sys.__stdout__.flush()
        sys.stdin.read()
        atexit.register(print, "at exit")
        threading.Thread(target=time.sleep, args=(999,)).start()
        sleeper = subprocess.Popen(["sleep", "999"], close_fds=False)
        open(__file__ + ".pid", "w").write(str(sleeper.pid))
    """
    write(tmp_path, {"noisy.py": block("Noisy", before=noisy)})
    done = subprocess.run(
        [sys.executable, "-c", CALLER, tmp_path], input="mine", capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("before ['Noisy'] [] set() mine\n", "")
    wait_for(lambda: is_gone(int((tmp_path / "noisy.py.pid").read_text())))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_child_does_not_outlive_its_parent(tmp_path, number):
    hangs = "import os, time\nos.symlink(str(os.getpid()), __file__ + '.pid')\ntime.sleep(999)"
    pid_link = write(tmp_path, {"hangs.py": hangs}) / "hangs.py.pid"
    # A shell's background job inherits an ignored SIGINT.
    code = "import signal; signal.signal(2, signal.default_int_handler)" + CALLER
    with subprocess.Popen(
        [sys.executable, "-c", code, tmp_path], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as caller:
        wait_for(pid_link.is_symlink)
        caller.send_signal(number)
    wait_for(lambda: is_gone(int(os.readlink(pid_link))))


def test_discovery_writes_no_file(tmp_path):
    write(tmp_path, {"a.py": block("A"), "b.py": "import os; os.abort()"})
    code = """
        import os, sys
        from blockhost.discovery.discover import discover
        def read_only(event, arguments):
            if event == "open" and isinstance(arguments[0], str) and arguments[2] & os.O_CREAT:
                raise PermissionError(arguments[0])
        sys.addaudithook(read_only)
        result = discover([path])
    """
    catalog = fresh(code, path=str(tmp_path))
    assert (names(catalog), failures(catalog)["b.py"].line) == (["A"], 1)


def test_the_caller_needs_no_standard_streams(tmp_path):
    write(tmp_path, {"a.py": block("A", before="print('noise')\n")})
    code = """
        import os
        from blockhost.discovery.discover import discover
        os.closerange(0, 3)
        result = discover([path])
    """
    assert names(fresh(code, path=str(tmp_path))) == ["A"]
