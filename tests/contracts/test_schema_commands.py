import json
import shlex

import pytest

from blockhost._resources import proto_root
from blockhost.contracts import export
from tests.contracts.contracts import AWKWARD, PAGE, STARTERS, command, contract
from tests.support.host import cli
from tests.support.pages import fenced

GREET = """
from typing import Literal
from blockhost import Block, BlockSchemaInput, BlockSchemaOutput

class GreetBlock(Block):
    class Input(BlockSchemaInput):
        tone: Literal[tuple({tones})]
        {more}

    class Output(BlockSchemaOutput):
        greeting: {greeting}

    def __init__(self):
        super().__init__(id="greet", input_schema=self.Input, output_schema=self.Output)

    async def run(self, input_data, **_):
        yield "greeting", "Hello"
"""
TONES = '{"warm", "dry", "curt", "very formal"}'  # a set, whose order varies by process
BEFORE = GREET.format(tones=TONES, more="", greeting="str")
AFTER = GREET.format(tones='["warm", "dry", "curt"]', more="times: int = 1", greeting="str | None")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my-blocks").mkdir()
    (tmp_path / "my-blocks/greet.py").write_text(BEFORE)
    return tmp_path


def write(path, *blocks):
    path.write_text(export.dumps(export.Export(list(blocks))), encoding="utf-8")
    return path


def test_the_gate_works_as_the_manual_says(here):
    exporting, comparing = (shlex.split(script)[1:] for script in fenced(PAGE, "sh")[2:])
    assert command(*exporting) == (0, "", "")
    assert command(*comparing) == (0, "No changes that callers can notice.\n", "")
    (here / "my-blocks/greet.py").write_text(AFTER)
    assert command(*comparing) == (1, fenced(PAGE, "text")[1], "")


def test_an_export_is_the_same_from_any_folder_and_in_any_process(here):
    (here / "elsewhere.py").write_text(BEFORE)
    one = cli("schema", "export", "my-blocks", env={"PYTHONHASHSEED": "1"}).stdout
    assert command("schema", "export", here / "elsewhere.py") == (0, one, "")
    [block] = json.loads(one)["blocks"]
    tones = block["input_schema"]["properties"]["tone"]["enum"]
    assert tones == ["curt", "dry", "very formal", "warm"]


def test_paths_a_host_and_an_export_give_the_same(host, here):
    assert command("schema", "export", AWKWARD, STARTERS, "--out", "all.json")[0] == 0
    text = (here / "all.json").read_text(encoding="utf-8")
    assert command("schema", "export", "--connect", host.address) == (0, text, "")
    assert command("schema", "export", "all.json") == (0, text, "")
    assert command("schema", "diff", "all.json", "--connect", host.address, "--pinned")[0] == 0
    for folder, source in (("a", ["all.json"]), ("b", ["--connect", host.address])):
        assert command("generate", "--lang=typescript", "--out", folder, *source)[0] == 0
    assert (here / "a/blocks.gen.ts").read_bytes() == (here / "b/blocks.gen.ts").read_bytes()


def test_a_load_failure_is_never_a_silent_success(here):
    (here / "my-blocks/broken.py").write_text("\nimport no_such_module\n")
    (here / "kept.json").write_text("as it was")
    status, printed, errors = command("schema", "export", "my-blocks", "--out", "kept.json")
    assert (status, printed, (here / "kept.json").read_text()) == (1, "", "as it was")
    assert "broken.py:2" in errors and "no_such_module" in errors

    status, printed, errors = command("schema", "export", "my-blocks", "--allow-load-failures")
    assert status == 0 and "warning" in errors and str(here) not in printed
    (here / "part.json").write_text(printed)
    for args in (["schema", "diff", "part.json"], ["generate", "--lang=go", "--out=out"]):
        status, printed, errors = command(*args, "part.json")
        assert (status, printed) == (1, "") and "broken.py" in errors
        assert command(*args, "part.json", "--allow-load-failures")[0] == 0


def test_an_empty_catalogue_draws_a_warning(tmp_path):
    status, printed, errors = command("schema", "export", tmp_path)
    assert (status, json.loads(printed)["blocks"]) == (0, []) and "no blocks in" in errors


def test_a_compatible_change_passes_unless_digests_are_pinned(tmp_path):
    old = write(tmp_path / "old.json", contract())
    new = write(tmp_path / "new.json", contract({"x": (int, 1)}))
    status, printed, _ = command("schema", "diff", old, new, "--json")
    assert status == 0
    assert json.loads(printed) == {
        "breaking": [],
        "compatible": [{"block": "TestBlock", "message": "input `x` is new and optional"}],
        "new_digests": ["TestBlock"],
    }
    status, printed, _ = command("schema", "diff", old, new, "--pinned")
    assert status == 1 and "SCHEMA_MISMATCH" in printed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_an_export_is_read_as_windows_saves_it(encoding):
    original = export.Export([contract({"größe": (int, 2**70)}, description="名前\n🙂")])
    assert export.loads(export.dumps(original).replace("\n", "\r\n").encode(encoding)) == original


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: "", "it is empty"),
        (lambda text: text[:-30], "line"),
        (lambda text: "[]", '"format"'),
        (lambda text: "[" * 100_000, "nested too deeply"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text.replace('"id"', '"di"'), "`id`"),
        (lambda text: text.replace("OtherBlock", "TestBlock"), "two blocks have the name"),
        (lambda text: text.replace('"integer"', "7"), "input_schema/properties/x/type"),
        (lambda text: text.replace('"X"', '"\\ud800"'), "surrogate"),
    ],
)
def test_a_damaged_export_is_refused_with_its_cause(tmp_path, spoil, cause):
    good = write(tmp_path / "good.json", contract({"x": int}), contract(name="OtherBlock"))
    (tmp_path / "bad.json").write_text(spoil(good.read_text()))
    status, printed, errors = command("schema", "diff", tmp_path / "bad.json", good)
    assert (status, printed) == (2, "")
    assert "bad.json is not a schema export" in errors and cause in errors


def test_wrong_usage_is_explained(here):
    good = write(here / "good.json", contract())
    for args, words in [
        (["diff", "missing.json", good], "cannot read missing.json"),
        (["diff", good], "NEW is missing"),
        (["export", good, "my-blocks"], "cannot be combined"),
        (["export", good, "--out", "my-blocks"], "cannot write my-blocks"),
    ]:
        status, _, errors = command("schema", *args)
        assert status == 2 and words in errors


def test_proto_writes_the_contract_under_its_package_path(tmp_path):
    name = "blockhost/v1/blockhost.proto"
    assert command("proto", "--out", tmp_path / "new") == (0, f"{tmp_path}/new/{name}\n", "")
    assert (tmp_path / "new" / name).read_bytes() == (proto_root() / name).read_bytes()
