import json
import keyword

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost._errors import ConfigError, UserError
from blockhost.authoring.scaffold import names_for, write_block
from blockhost.process.block_files import is_passed_over
from tests.testing.kit import command


@pytest.mark.parametrize(
    "spelling",
    ["SendInvoice", "SendInvoiceBlock", "send_invoice", "send-invoice", " send invoice\n",
     "sendInvoice", "SEND_INVOICE", "send_invoice_block.py", "Sénd Invoice"],
)  # fmt: skip
def test_every_spelling_gives_the_same_names(spelling):
    assert names_for(spelling) == ("SendInvoiceBlock", "send_invoice")


@pytest.mark.parametrize(
    ("spelling", "names"),
    [
        ("HTTPRequest", ("HTTPRequestBlock", "http_request")),
        ("S3Upload", ("S3UploadBlock", "s3_upload")),
        ("Base64", ("Base64Block", "base64_block")),
        ("class", ("ClassBlock", "class_block")),
        ("test runner", ("TestRunnerBlock", "block_test_runner")),
        ("speed test", ("SpeedTestBlock", "speed_test_block")),
        ("test", ("TestBlock", "test")),
    ],
)
def test_a_file_is_never_taken_for_a_test_or_a_library(spelling, names):
    assert names_for(spelling) == names


@pytest.mark.parametrize("spelling", ["", "Block", "2fa", "../up", "翻訳", "x" * 61, "--"])
def test_an_unusable_name_is_refused_with_a_hint(spelling):
    with pytest.raises(ConfigError) as caught:
        names_for(spelling)
    assert caught.value.hint


WORDS = st.lists(st.sampled_from(["test", "tests", "block", "conftest", "if", "_", "7", "Base"]))


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(max_size=12) | WORDS.map(" ".join))
def test_any_name_is_refused_or_loads(spelling):
    try:
        name, module = names_for(spelling)
    except ConfigError:
        return
    assert name.isidentifier() and name.endswith("Block") and name != "Block"
    assert module.isidentifier() and not keyword.iskeyword(module)
    assert not is_passed_over(f"{module}.py")


@pytest.mark.parametrize(
    ("existing", "text"),
    [("mine.py", "kept"), ("other.py", "class MineBlock: ..."), ("mine/__init__.py", "")],
)
def test_nothing_is_overwritten_or_shadowed(tmp_path, existing, text):
    (tmp_path / existing).parent.mkdir(exist_ok=True)
    (tmp_path / existing).write_text(text)
    with pytest.raises(UserError, match="already"):
        write_block("mine", tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*.py")] == [text]


@pytest.mark.slow
def test_new_blocks_pass_every_tool(tmp_path, pytestconfig):
    names = ["send invoice", "test", "json", "x" * 60]
    made = [command("blockhost", "new", n, "--dir", "a/b", "--json", cwd=tmp_path) for n in names]
    assert len({json.loads(done.stdout)["id"] for done in made}) == len(names)
    assert "4 passed" in command("blockhost", "test", "a/b", cwd=tmp_path).stdout
    for tool in (
        ["blockhost", "check", "--fail-on", "note"],
        ["ruff", "check", "--no-cache", "--select", "E,F,I,B,UP,RUF"],
        ["ruff", "format", "--no-cache", "--check"],
    ):
        done = command(*tool, "a/b", cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
    # From the checkout, where mypy finds the package and its own cache.
    done = command("mypy", "--strict", tmp_path / "a/b/send_invoice.py", cwd=pytestconfig.rootpath)
    assert done.returncode == 0, done.stdout
