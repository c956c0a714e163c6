"""Installed outside the checkout, as a user would, and used from there."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.host import Host

pytestmark = [pytest.mark.toolchains, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]

USERS_BLOCK = """\
from typing import Any

from backend.blocks._base import Block, BlockOutput, BlockSchemaInput, BlockSchemaOutput
from backend.data.model import CredentialsField, CredentialsMetaInput, SchemaField


class RelayBlock(Block):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = CredentialsField()
        value: Any = SchemaField()

    class Output(BlockSchemaOutput):
        value: Any = SchemaField()
        key_length: int = SchemaField(ge=1)

    def __init__(self):
        super().__init__(
            id="0b5e7a52-33c4-4f0c-8d5e-6f1a9c2d7e41",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, *, credentials, **kwargs) -> BlockOutput:
        if input_data.value == "yield":
            yield "error", "yielded"
        if input_data.value == "raise":
            raise RuntimeError("raised")
        yield "value", input_data.value
        yield "key_length", len(credentials.api_key.get_secret_value())
"""


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_with_the_locked_versions(folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return ["-c", ROOT / "requirements.lock", *folder.glob("*.whl")]


def git_url_with_the_oldest_versions(folder):
    ranges = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = [text.partition(",")[0].replace(">=", "~=") for text in ranges]
    # "~=1.2" would allow 1.9, so each is held to the oldest series that the range admits.
    pins = [text + ".0" * (2 - text.count(".")) for text in floors]
    return [f"git+file://{ROOT}", *pins]


@pytest.mark.parametrize(
    "source", [wheel_with_the_locked_versions, git_url_with_the_oldest_versions]
)
def test_an_installed_host_serves_starter_blocks_and_a_users_own(source, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python, blockhost = tmp_path / "env/bin/python", tmp_path / "env/bin/blockhost"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        *source(tmp_path),
    )
    monkeypatch.chdir(tmp_path)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    assert (site / "blockhost/py.typed").exists()
    page = {path.name for path in (site / "blockhost/server/http/page").iterdir()}
    assert {"index.html", "page.js", "page.css", "licenses.txt"} <= page
    assert not {"blocks", "backend", "proto", "tests"} & {path.name for path in site.iterdir()}

    tested = json.loads(run(blockhost, "test", "--json"))
    assert [result["status"] for result in tested["results"]] == ["passed"] * 10
    run(blockhost, "proto", "--out", "proto")
    assert (tmp_path / "proto/blockhost/v1/blockhost.proto").exists()
    with Host("--admin-listen", "127.0.0.1:0", command=[blockhost]) as host:
        assert host.run("TemplateBlock", {"template": "{{ 6 * 7 }}"}).values == ["42"]

    vault = ("--vault", "secrets.vault", "--key-file", "vault.key")
    run(blockhost, "vault", "init", *vault)
    entry = ("key", "--provider", "acme", "--type", "api_key")
    run(blockhost, "vault", "set", *entry, *vault, input="ten-digits\n")
    (tmp_path / "blocks").mkdir()
    (tmp_path / "blocks/relay.py").write_text(USERS_BLOCK)
    with Host("blocks", *vault, command=[blockhost]) as host:

        def relay(text, credential="key"):
            return host.run("RelayBlock", text, credentials={"credentials": credential})

        assert relay('{"valeu": 1}').code == "INVALID_INPUT"
        assert relay('{"value": 1}', "unknown").code == "CREDENTIAL_NOT_FOUND"
        assert relay('{"value": "yield"}').code == "BLOCK_FAILED"
        assert relay('{"value": "raise"}').code == "BLOCK_EXCEPTION"
        _, value, length, _ = relay('{"value": [9007199254740993, 1.0]}').frames
        assert value.output.value_json == "[9007199254740993,1.0]"
        assert length.output.value_json == "10"
