import json

import pytest

from tests.discovery.harness import write
from tests.testing.kit import HEADER, command, source

KEY = 'APIKeyCredentials(provider="github", api_key="k")'
KEYED = {
    "inputs": 'credentials: CredentialsMetaInput[Literal["github"], Literal["api_key"]] = '
    'CredentialsField(description="Key.")',
    "signature": "async def run(self, input_data, *, credentials, **kwargs)",
    "test_credentials": KEY,
}
ONE = '\nyield "value", 1'


def field(name, kind, more=""):
    return f'{name}: {kind} = SchemaField(description="Text.", {more})'


def provider(name):
    return KEYED | {"inputs": KEYED["inputs"].replace("github", name)}


# The block's parts, and its findings as "level rule: text on the line that is pointed at".
CASES = {
    "Clean": ({}, []),
    "Hashing": (KEYED | {"run": 'yield "value", len(credentials.api_key.get_secret_value())'}, []),
    "Paging": ({"inputs": field("page_token", "str") + "\n" + field("max_tokens", "int")}, []),
    "Nested": ({"run": 'def inner():\n    yield "other", 1\n    return 2' + ONE}, []),
    "Delegating": (
        {"signature": "def run(self, data, **kwargs)", "run": "return self.work(data)"},
        [],
    ),
    "Registered": (provider("acme"), []),
    "RandomId": ({"id": "IMPORT_ID"}, ["error id: id=IMPORT_ID"]),
    "ShortId": ({"id": '"short"'}, ["warning id: id=", "note autogpt: id="]),
    "Silent": ({"description": None}, ["warning description: super().__init__("]),
    "Unsorted": ({"categories": "set()"}, ["warning category: categories="]),
    "MuteInput": ({"inputs": "a: int = SchemaField()"}, ["warning description: a: int"]),
    "PlainOutput": ({"outputs": "b: int"}, ["warning description: b: int", "note autogpt: b: int"]),
    "LowDefault": ({"inputs": field("a", "int", "default=0, ge=1")}, ["warning default: a: int"]),
    "Nullable": ({"inputs": field("a", "int | None")}, ["warning default: a: int"]),
    "Returning": ({"run": "return 1"}, ["error run: def run"]),
    "Strict": ({"signature": "async def run(self, input_data)"}, ["error run: def run"]),
    "Wanting": ({"signature": "async def run(self, data, key, **more)"}, ["error run: def run"]),
    "Sync": (
        {"signature": "def run(self, data, **more)", "run": ONE + "\nreturn 2"},
        ["warning run: return 2", "note autogpt: def run"],
    ),
    "WrongPin": ({"run": ONE + '\nyield "valeu", 1'}, ['error pin: yield "valeu"']),
    "NoPair": ({"run": "yield 1"}, ["error pin: yield 1"]),
    "ErrorData": (
        {"outputs": field("error", "dict")},
        ["warning error-pin: error: dict", "note autogpt: error: dict"],
    ),
    "PlainKey": ({"inputs": field("api_key", "str")}, ["warning secret: api_key"]),
    "MarkedKey": ({"inputs": field("password", "str", "secret=True")}, ["note secret: password"]),
    "Logging": (
        KEYED | {"run": 'key = credentials.api_key.get_secret_value()\nprint(f"{key}")' + ONE},
        ["warning secret: print("],
    ),
    "Stars": (KEYED | {"run": 'x = f"{credentials.api_key}"' + ONE}, ["warning secret: x = "]),
    "Untested": ({"test_output": None}, ["warning fixture: test_input="]),
    "Malformed": ({"test_output": '{"value": 1}'}, ["warning fixture: test_output="]),
    "Expecting": ({"test_output": '("other", 1)'}, ["warning fixture: test_output="]),
    "Misspelt": ({"test_mock": '{"fetch": 1}'}, ["warning fixture: test_mock="]),
    "Unmocked": ({"run": "await Requests().get('')" + ONE}, ["warning fixture: __init__("]),
    "Keyless": (KEYED | {"test_credentials": None}, ["warning fixture: __init__("]),
    "Flag": ({"inputs": field("a", "bool")}, ["note autogpt: a: bool"]),
    "Stranger": (provider("stranger"), ["note autogpt: credentials:"]),
    "Typeless": (provider("typeless"), ["note autogpt: credentials:"]),
    "Deep": ({"base": "SecondBase"}, ["note autogpt: class DeepBlock"]),
    "Derived": ({"base": "Helper"}, ["note autogpt: class DerivedBlock"]),
}
PREAMBLE = """
import uuid
from backend.sdk import ProviderBuilder
IMPORT_ID = str(uuid.uuid4())
ProviderBuilder("acme").with_managed_api_key().build()
ProviderBuilder("typeless").build()
class FirstBase(Block): ...
class SecondBase(FirstBase): ...
class Helper(Block): ...
"""
TEXT = HEADER + PREAMBLE + "".join(source(f"{n}Block", **parts) for n, (parts, _) in CASES.items())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    files = {
        # As an editor on Windows saves it.
        "all.py": b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode(),
        "My-File.py": HEADER + source("Unsuffixed"),
        "broken.py": "\nimport no_such_vendor\n",
    }
    done = command("blockhost", "check", write(tmp_path_factory.mktemp("check"), files), "--json")
    assert done.returncode == 1
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", CASES)
def test_each_rule_points_at_its_line(report, name):
    found = [finding for finding in report["findings"] if finding["block"] == f"{name}Block"]
    expected = dict(entry.split(": ", 1) for entry in CASES[name][1])
    assert sorted(f"{f['level']} {f['rule']}" for f in found) == sorted(expected), found
    for finding in found:
        line = TEXT.splitlines()[finding["line"] - 1]
        assert expected[f"{finding['level']} {finding['rule']}"] in line
        assert finding["fix"]
    assert (f"{name}Block" in report["autogpt_refuses"]) == ("note autogpt" in expected)


def test_names_and_load_failures_are_reported(report):
    others = [finding for finding in report["findings"] if "all.py" not in finding["path"]]
    messages = " ".join(finding["message"] for finding in others)
    assert "does not end in Block" in messages
    assert "its module is called backend.blocks.My-File" in messages
    assert [(f["level"], f["line"]) for f in others if f["rule"] == "load"] == [("error", 2)]
    assert report["blocks"] == len(CASES) + 1


@pytest.mark.parametrize(
    ("name", "parts", "flags", "status"),
    [
        ("OneBlock", {"categories": None}, [], 1),
        ("OneBlock", {"categories": None}, ["--fail-on", "error"], 0),
        ("One", {}, [], 0),
        ("One", {}, ["--fail-on", "note"], 1),
    ],
)
def test_the_level_decides_the_exit_status(tmp_path, name, parts, flags, status):
    write(tmp_path, {"one.py": HEADER + source(name, **parts)})
    done = command("blockhost", "check", "one.py", *flags, cwd=tmp_path)
    assert done.returncode == status
    assert done.stdout.startswith("one.py:")
    assert "\n  fix: " in done.stdout


def test_the_starter_blocks_meet_the_checklist():
    done = command("blockhost", "check")
    assert done.returncode == 0
    assert "0 errors, 0 warnings" in done.stdout


def test_autogpts_rules_are_printed_only_for_blocks_that_import_backend(tmp_path):
    own = "from typing import Any\nfrom blockhost import *\n"
    files = {"own.py": own + source("Own"), "_api.py": HEADER}
    write(tmp_path, files | {"ported.py": "from ._api import *\n" + source("Ported")})
    printed = command("blockhost", "check", tmp_path).stdout
    assert printed.endswith("1 note\nAutoGPT would refuse Ported\n")
    assert "Own" not in printed
    report = json.loads(command("blockhost", "check", tmp_path, "--json").stdout)
    assert report["autogpt_refuses"] == ["Own", "Ported"]


def test_an_unknown_member_of_provider_name_loads_and_is_pointed_out(tmp_path):
    parts = KEYED | {"inputs": KEYED["inputs"].replace('"github"', "PROVIDER")}
    files = {
        "_auth.py": HEADER + "PROVIDER = ProviderName.GITHBU",
        "one.py": HEADER + "from ._auth import PROVIDER\n" + source("OneBlock", **parts),
        "two.py": HEADER + "from . import _auth\n" + source("TwoBlock"),
    }
    write(tmp_path, files)
    report = json.loads(command("blockhost", "check", tmp_path, "--json").stdout)
    [found] = [finding for finding in report["findings"] if finding["level"] != "note"]
    assert (report["blocks"], found["rule"], found["line"]) == (2, "provider", 5)
    assert found["path"].endswith("_auth.py") and "ProviderName.GITHUB" in found["fix"]
