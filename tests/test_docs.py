"""The README and the host's own pages say what the product does."""

import json
import re
from pathlib import Path

import pytest

from blockhost.cli.serve import serve
from blockhost.model.outcome import ErrorCode
from blockhost.process.environment import BASE
from tests.support.host import Host
from tests.support.pages import DOCUMENTED_ADDRESS, fenced, run_script, split_transcript

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("*/*/README.md")]
PAGES = [page for page in PAGES if not page.relative_to(ROOT).parts[0].startswith(".")]


def text_of(name):
    return (ROOT / name).read_text(encoding="utf-8")


def shell(script, folder, host):
    script = script.replace(DOCUMENTED_ADDRESS, host.address).replace(".venv/bin/", "")
    return run_script(script, folder, tools=[ROOT / ".tools/grpcurl/bin"]).stdout


@pytest.fixture(scope="module")
def host():
    with Host() as started:
        yield started


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md", "docs/configuration.md"])
def test_transcripts(page, host, tmp_path):
    transcripts = fenced(page, "console")
    assert transcripts
    for transcript in transcripts:
        script, shown = split_transcript(transcript)
        assert shown
        assert shell(script, tmp_path, host).endswith(shown)


def test_the_readmes_steps_for_a_new_block(host, tmp_path):
    _, steps = fenced("README.md", "sh")
    *before, serving = steps.splitlines()
    shell("\n".join(before), tmp_path, host)
    with Host(*serving.removeprefix("blockhost serve").split(), cwd=tmp_path) as own:
        assert own.ready["blocks"] == 1


def test_the_commands_on_the_cli_page(host, tmp_path):
    assert "TextStatisticsBlock" in shell("".join(fenced("docs/cli.md", "sh")), tmp_path, host)
    results = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert [result["outputs"][0]["value"] for result in results] == [1, 2]
    assert list(json.loads(fenced("docs/cli.md", "json")[0])) == list(host.ready)


@pytest.mark.toolchains
def test_grpcurl_needs_no_proto_file(host, tmp_path):
    printed = shell("".join(fenced("docs/protocol.md", "sh")), tmp_path, host)
    assert '"name": "CsvRowsBlock"' in printed
    assert '"value_json": "2"' in printed


def test_the_cli_page_has_every_flag_of_serve_and_each_has_a_variable():
    section = text_of("docs/cli.md").split("## serve")[1].split("\n## ")[0]
    rows = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `--")]
    options = [each for each in serve.params if each.name != "paths" and not each.hidden]
    flags = {option.opts[0]: option.envvar for option in options}
    assert set(re.findall(r"--[a-z-]+", "".join(rows))) == set(flags)
    assert all(
        name == "BLOCKHOST" + flag[1:].upper().replace("-", "_") for flag, name in flags.items()
    )


def test_the_security_page_lists_the_base_environment():
    table = text_of("docs/security.md").split("| Kind | Names |")[1].split("\n\n")[0]
    assert set(re.findall(r"`(\S+)`", table)) == {name.upper() for name in BASE}


def test_the_protocol_page_lists_every_error_code():
    listed = re.findall(r"^\| `([A-Z_]+)` \|", text_of("docs/protocol.md"), re.MULTILINE)
    assert sorted(listed) == sorted(code.name for code in ErrorCode)


def test_the_architecture_page_names_real_files_and_every_package():
    page = text_of("docs/architecture.md")
    named = re.findall(r"`(\w+/[\w/]+\.py)`", page)
    paths = [ROOT / (name if name.startswith("tests/") else f"blockhost/{name}") for name in named]
    assert [path for path in paths if not path.exists()] == []
    packages = {path.parent.name for path in ROOT.glob("blockhost/*/__init__.py")} - {"v1"}
    assert [name for name in packages if f"`{name}`" not in page] == []


def test_the_readme_lists_every_page():
    assert [
        p.name for p in ROOT.glob("docs/*.md") if f"(docs/{p.name})" not in text_of("README.md")
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, link
