"""The adapter as the official TypeScript client and the official conformance suite see it."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.mcp.adapter import BLOCKS, Adapter
from tests.support.host import BLOCKHOST
from tests.support.pages import ROOT

pytestmark = pytest.mark.toolchains

NODE = ROOT / ".tools/node22/bin/node"
SUITE = "node_modules/@modelcontextprotocol/conformance/dist/index.js"

# Every other scenario must pass, and each of these must exist and not pass.
NOT_APPLICABLE = {
    "It offers only tools, and declares no other capability.": """
        completion-complete prompts-get-embedded-resource prompts-get-simple prompts-get-with-args
        prompts-get-with-image prompts-list resources-list resources-read-binary
        resources-read-text resources-subscribe resources-templates-read resources-unsubscribe
    """,
    "A block cannot ask its caller's model or user a question.": """
        elicitation-sep1034-defaults elicitation-sep1330-enums tools-call-elicitation
        tools-call-sampling
    """,
    "It expects `$schema` and a `$defs` entry, and a host inlines all but recursive models.": """
        json-schema-2020-12
    """,
    "It needs a tool that closes its own HTTP stream, which a block cannot reach.": """
        server-sse-polling
    """,
}


def node(*args):
    folder = Path(__file__).parent / "node"
    return subprocess.run([NODE, *args], cwd=folder, capture_output=True, text=True, timeout=170)


@pytest.fixture(scope="module")
def url():
    with Adapter(BLOCKS, "--listen", "127.0.0.1:0") as adapter:
        yield adapter.url()


def test_the_typescript_client_over_standard_input(tmp_path):
    done = node("client.mjs", tmp_path, *BLOCKHOST, "mcp", BLOCKS)
    assert (done.returncode, done.stdout) == (0, "passed\n"), done.stderr[-3000:]


def test_the_typescript_client_over_http(url, tmp_path):
    done = node("client.mjs", tmp_path, url)
    assert (done.returncode, done.stdout) == (0, "passed\n"), done.stderr[-3000:]


def test_the_conformance_suite(url, tmp_path):
    scenarios = set(re.findall(r"^  - (\S+)", node(SUITE, "list", "--server").stdout, re.MULTILINE))
    done = node(SUITE, "server", "--url", url, "--suite", "all", "--output-dir", tmp_path)
    checks = {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.*", path.parent.name)[1]: json.loads(
            path.read_text()
        )
        for path in tmp_path.glob("*/checks.json")
    }
    assert scenarios and set(checks) == scenarios, done.stderr[-3000:]
    verdicts = {name: {each["status"] for each in checks[name]} - {"INFO"} for name in scenarios}
    not_passed = {name for name in scenarios if verdicts[name] != {"SUCCESS"}}
    excused = {name for names in NOT_APPLICABLE.values() for name in names.split()}
    assert not_passed == excused, {name: checks.get(name) for name in not_passed ^ excused}
