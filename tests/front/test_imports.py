"""A feature that is not used is not imported, since each import costs every start and process."""

import json
import signal
import sys

import pytest

from tests.support.host import Host, wait_for

_WATCHED_FRONT = """
import json, os, signal, sys

def save(name):
    path = os.path.join({folder!r}, name)
    with open(path + ".part", "w") as file:
        json.dump(list(sys.modules), file)
    os.replace(path + ".part", path)

sys.addaudithook(lambda event, _: event == "subprocess.Popen" and save("early"))
signal.signal(signal.SIGUSR1, lambda *_: save("front"))
from blockhost.cli.main import main
main()
"""

_BLOCK = """
import sys
from blockhost import Block, BlockSchemaOutput, SchemaField

class ModulesBlock(Block):
    class Output(BlockSchemaOutput):
        names: list[str] = SchemaField()
    def __init__(self):
        super().__init__(id="modules", output_schema=self.Output)
    async def run(self, input_data, **kwargs):
        yield "names", list(sys.modules)
"""

UNUSED = {
    "keyed runs": "blockhost.host.keyed blockhost.storage.runs sqlite3 psycopg",
    "HTTP": "blockhost.server.http blockhost.server.http_settings blockhost.sdk.http aiohttp",
    "secret stores": "blockhost.secrets.vault blockhost.secrets.hashicorp "
    "blockhost.secrets.combined blockhost.secrets.oauth cryptography",
    "inline credentials": "blockhost.host.inline",
    "files": "blockhost.host.files blockhost.storage.files blockhost.server.grpc.files "
    "blockhost.sdk.files",
    "sessions": "blockhost.server.grpc.session",
    "MCP": "blockhost.mcp mcp",
    "tracing": "blockhost.host.tracing blockhost.worker.spans opentelemetry",
    "metrics": "blockhost.host.metrics",
    "TLS": "blockhost.server.grpc.tls",
    "reflection": "grpc_reflection.v1alpha",
    "the configuration file": "blockhost.cli.config tomllib",
    "environments": "blockhost.environments.group blockhost.environments.building",
    "templates": "blockhost.sdk.templates jinja2",
    "other commands": "blockhost.authoring blockhost.contracts blockhost.client",
    "slow discovery": "blockhost.discovery.division",
    "suggestions": "difflib",
    "pydantic's plugins": "importlib.metadata email zipfile",
    "temporary files": "tempfile shutil",
    "a block's configuration of logging": "logging.config",
    "prompts": "getpass",
    "international host names": "encodings.idna",
}


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """The modules of each process after one run. A worker has all that its zygote has."""
    folder = tmp_path_factory.mktemp("imports")
    (folder / "modules.py").write_text(_BLOCK)
    command = [sys.executable, "-c", _WATCHED_FRONT.format(folder=str(folder))]
    with Host(folder / "modules.py", "--workers", 1, command=command) as host:
        [worker] = host.run("ModulesBlock").values
        host.process.send_signal(signal.SIGUSR1)
        wait_for((folder / "front").exists)
    saved = {name: json.loads((folder / name).read_text()) for name in ("early", "front")}
    return {**saved, "worker": worker}


def among(packages, names):
    return [name for name in names if any(f"{name}.".startswith(f"{each}.") for each in packages)]


@pytest.mark.parametrize(
    ("process", "needed"), [("front", "blockhost.host.run"), ("worker", "blockhost.worker.zygote")]
)
def test_a_default_host_imports_no_unused_feature(modules, process, needed):
    assert needed in modules[process]
    found = {name: among(each.split(), modules[process]) for name, each in UNUSED.items()}
    assert {name: imported for name, imported in found.items() if imported} == {}


def test_the_zygote_is_started_before_the_slow_imports(modules):
    assert "blockhost.supervisor.zygote_link" in modules["early"]
    slow = ["asyncio", "grpc", "google.protobuf", "blockhost.ipc.messages", "blockhost.host.host"]
    slow += ["logging", "pickle"]
    assert among(slow, modules["early"]) == []
