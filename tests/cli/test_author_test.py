import json
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from tests.discovery.harness import write
from tests.testing.kit import HEADER, command, source

MEDIA = """
from backend.util.file import get_exec_file_path, store_media_file
context = kwargs["execution_context"]
name = await store_media_file("data:text/plain;base64,MQ==", context, return_format="for_local_processing")
yield "value", int(open(get_exec_file_path(context.graph_exec_id, name)).read())
"""  # noqa: E501

ONE = '\nyield "value", 1'
PASSING = {
    "Noisy": "print('{not json'); os.write(1, b'\\xff{'); os.system('echo {')" + ONE,
    "Moving": "os.chdir('/'); os.environ['SHELL_VALUE'] = 'changed'; sys.stdout = None" + ONE,
    "Settled": "assert os.getcwd() != '/' and os.environ['SHELL_VALUE'] == 'kept'" + ONE,
    "Keyless": "assert 'BLOCKHOST_KEY' not in os.environ and 'grpc' not in sys.modules" + ONE,
    "Closing": "sys.stdout.close(); os.close(2)" + ONE,
    "Printing": "print('still works')" + ONE,
    "Threading": "import threading; threading.Thread(target=time.sleep, args=[999]).start()" + ONE,
    "Alone": "import threading; assert threading.active_count() == 1" + ONE,
    "Media": MEDIA,
}
FAILING = {
    "Wrong": ('print("a clue")\nyield "value", 2', "got       'value', 2"),
    "Raising": ("{}['key']" + ONE, "BLOCK_EXCEPTION: KeyError: 'key'"),
    "Odd": (r"raise ValueError('<&]]>\x00\x1b[0m\ud800\uffff é')" + ONE, "BLOCK_FAILED: <&]]>"),
    "Leaving": ("sys.exit(0)" + ONE, "sys.exit(0)"),
    "Exiting": ("os._exit(0)" + ONE, "exited with status 0, at "),
    "Crashing": ("import ctypes; ctypes.string_at(0)" + ONE, "killed by SIGSEGV (signal 11), at "),
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    runs = {name: run for name, (run, _) in FAILING.items()} | PASSING
    classes = [source(name, run) for name, run in runs.items()]
    classes += [source("Disabled", disabled="True"), source("Bare", test_input=None)]
    write(folder, {"blocks/all.py": HEADER + "".join(classes), "blocks/bad.py": "\nclass Bad(\n"})
    (folder / "tmp").mkdir()
    variables = {"BLOCKHOST_KEY": "k", "SHELL_VALUE": "kept", "TMPDIR": str(folder / "tmp")}
    arguments = ["test", "blocks", "--json", "--junit-xml", "out/junit.xml"]
    done = command("blockhost", *arguments, cwd=folder, **variables)
    report = json.loads(done.stdout)
    results = {result["block"]: result for result in report["results"]}
    return SimpleNamespace(folder=folder, done=done, report=report, results=results)


@pytest.mark.parametrize("name", [*PASSING, "Disabled"])
def test_a_block_passes_whatever_its_neighbours_did(mixed, name):
    assert mixed.results[name] == {"block": name, "status": "passed", "message": ""}


@pytest.mark.parametrize("name", FAILING)
def test_a_failure_says_why(mixed, name):
    assert mixed.results[name]["status"] == "failed"
    assert FAILING[name][1] in mixed.results[name]["message"]


def test_a_traceback_begins_in_the_block(mixed):
    frames = [line for line in mixed.results["Raising"]["message"].splitlines() if "File " in line]
    assert len(frames) == 1
    assert "blocks/all.py" in frames[0]


def test_the_report_has_skips_and_load_failures(mixed):
    assert (mixed.done.returncode, mixed.done.stderr) == (1, "")
    assert list(mixed.report) == ["results", "load_failures"]
    assert mixed.results["Bare"]["status"] == "skipped"
    (failure,) = mixed.report["load_failures"]
    assert list(failure) == ["path", "line", "block", "message"]
    assert (failure["path"], failure["line"]) == (str(mixed.folder / "blocks/bad.py"), 2)


def test_media_files_are_removed_afterwards(mixed):
    assert not list((mixed.folder / "tmp").iterdir())


def test_junit_is_valid_for_any_text(mixed):
    (suite,) = ElementTree.parse(mixed.folder / "out/junit.xml").getroot()
    totals = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == [len(mixed.results) + 1, len(FAILING), 1, 1]
    assert r"<&]]>\x00\x1b[0m\ud800\uffff é" in suite.find("*[@name='Odd']/failure").text
    assert suite.find("*[@name='Wrong']/system-out").text == "a clue"
    assert suite.find("*[@name='Raising']/system-out") is None
    assert "SyntaxError" in suite.find("*[@name='bad.py']/error").text


def test_a_person_sees_the_place_the_difference_and_the_prints(mixed):
    done = command("blockhost", "test", "blocks", "-k", "wro", "-k", "O*d", cwd=mixed.folder)
    assert "failed: Wrong (blocks/all.py:6)\n  output 1 differs\n" in done.stdout
    assert "it printed:\n    a clue" in done.stdout
    assert "\x1b" not in done.stdout
    assert done.stdout.endswith("0 passed, 2 failed, 0 skipped\n")


@pytest.mark.parametrize(
    ("pattern", "status", "shown"),
    [("Disabled", 0, "1 passed"), ("Bad", 1, "1 not loaded"), ("Wrnog", 1, 'did you mean "Wrong"')],
)
def test_a_filter_decides_what_counts(mixed, pattern, status, shown):
    done = command("blockhost", "test", "blocks", "--filter", pattern, cwd=mixed.folder)
    assert done.returncode == status
    assert shown in done.stdout + done.stderr


def test_the_timeout_holds_against_waiting_and_computing(tmp_path):
    waiting = "try:\n    await asyncio.sleep(999)\nfinally:\n    open('cleaned', 'w')" + ONE
    text = HEADER + source("Waiting", waiting)
    text += source("Matching", "re.match('(a+)+$', 'a' * 99 + '!')" + ONE)
    write(tmp_path, {"slow.py": text + source("Untested", test_input=None)})
    done = command("blockhost", "test", ".", "--timeout", "500ms", "--json", cwd=tmp_path)
    matching, untested, waiting = json.loads(done.stdout)["results"]
    line = text[: text.index("re.match")].count("\n") + 1
    assert matching["message"] == f"TIMEOUT: timed out after 0.5 s, at {tmp_path}/slow.py:{line}"
    assert waiting["message"] == "TIMEOUT: timed out after 0.5 s"
    assert (tmp_path / "cleaned").exists()
    assert untested["status"] == "skipped"


def test_a_library_is_not_imported_for_each_block(tmp_path):
    files = {f"b{n}.py": HEADER + "from . import vendor\n" + source(f"B{n}") for n in range(20)}
    write(tmp_path, files | {"vendor.py": "open('imports', 'a').write('x')\n"})
    assert "20 passed" in command("blockhost", "test", ".", cwd=tmp_path).stdout
    assert (tmp_path / "imports").read_text() == "xx"  # Discovery, and the run.


def test_pass_env_gives_the_environment_of_a_served_block(tmp_path):
    run = "assert 'ONE' in os.environ and 'TWO' not in os.environ" + ONE
    write(tmp_path, {"env.py": HEADER + source("Env", run)})
    done = command("blockhost", "test", tmp_path, "--pass-env", "ONE", ONE="1", TWO="2")
    assert done.returncode == 0, done.stdout


def test_the_starter_blocks_pass():
    done = command("blockhost", "test", "--json")
    assert {result["status"] for result in json.loads(done.stdout)["results"]} == {"passed"}
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "status", "shown"),
    [
        (["."], 1, "there are no blocks"),
        (["missing"], 2, "does not exist"),
        (["--timeout", "0"], 2, "more than 0"),
        (["--junit-xml", "."], 2, "cannot write"),
        (["--junit-xml", "block.py"], 2, "would overwrite"),
    ],
)
def test_a_mistake_is_explained(tmp_path, arguments, status, shown):
    done = command("blockhost", "test", *arguments, cwd=tmp_path)
    assert done.returncode == status
    assert shown in done.stderr
