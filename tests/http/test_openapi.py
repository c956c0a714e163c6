"""Other people's tools judge /openapi.json: a validator, a client generator and schemathesis."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.http.kit import serving
from tests.support.pages import ROOT

pytestmark = [pytest.mark.toolchains, pytest.mark.timeout(900)]

TOOLS = ROOT / ".tools/openapi/bin"
HERE = Path(__file__).parent
AWKWARD = ROOT / "tests/contracts/blocks"


def tool(name, *args, cwd):
    done = subprocess.run([TOOLS / name, *map(str, args)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_document_is_valid_for_awkward_blocks(tmp_path):
    with serving(ROOT / "blocks", AWKWARD, HERE / "blocks", "--strict") as web:
        (tmp_path / "openapi.json").write_bytes(text := web.get("/openapi.json").content)
        names = [block["name"] for block in web.get("/v1/blocks").json()["blocks"]]
    operations = [each for path in json.loads(text)["paths"].values() for each in path.values()]
    assert [each["summary"] for each in operations if each["tags"] == ["blocks"]] == names
    assert "OK" in tool("openapi-spec-validator", "--schema", "3.1", "openapi.json", cwd=tmp_path)


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    """Serves blocks that touch nothing outside, since schemathesis makes up their inputs."""
    (token := tmp_path_factory.mktemp("token") / "token").write_text("secret")
    statistics = ROOT / "blocks/text_statistics.py"
    with serving(HERE / "blocks", statistics, "--strict", "--token-file", token) as web:
        web.headers["Authorization"] = "Bearer secret"
        yield web


def test_a_generated_client_calls_blocks(web, tmp_path):
    (tmp_path / "openapi.json").write_bytes(web.get("/openapi.json").content)
    (tmp_path / "config.yaml").write_text("post_hooks: []")
    flags = "--path openapi.json --config config.yaml --meta none --fail-on-warning"
    tool("openapi-python-client", "generate", *flags.split(), cwd=tmp_path)
    (tmp_path / "caller.py").write_text((HERE / "generated_caller.py").read_text())
    assert tool("python", "caller.py", web.base_url, "secret", cwd=tmp_path) == "all went well\n"


def test_schemathesis_finds_nothing(web, tmp_path):
    checks = [
        "not_a_server_error",
        "status_code_conformance",
        "content_type_conformance",
        "response_headers_conformance",
        "response_schema_conformance",
        "unsupported_method",
        "ignored_auth",
    ]
    flags = "--seed 1 --max-examples 10 --phases fuzzing --generation-database none --no-color "
    flags += "--request-timeout 120 --suppress-health-check all"
    url, token = web.base_url.join("/openapi.json"), "Authorization: Bearer secret"
    report = tool(
        "schemathesis",
        "run",
        url,
        "-H",
        token,
        "-c",
        ",".join(checks),
        *flags.split(),
        cwd=tmp_path,
    )
    assert "passed" in report
    assert '"logger":"blockhost.http"' not in web.host.log()
    assert "could not serve" not in web.host.log()
