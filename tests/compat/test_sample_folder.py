"""A folder laid out and written like AutoGPT's, from discovery to its fixtures."""

import json
import shutil
from pathlib import Path

import pytest

from tests.discovery.harness import failures, find, in_worker, names, write
from tests.support.host import Host, cli

SAMPLE = Path(__file__).with_name("sample")
BLOCKS = [
    "AskBlock",
    "FillFileBlock",
    "OlderBlock",
    "OpenTicketBlock",
    "OpenTwiceBlock",
    "ShareFileBlock",
    "TaskHeardBlock",
    "TicketClosedBlock",
]


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    backend = tmp_path_factory.mktemp("autogpt") / "backend"
    shutil.copytree(SAMPLE, backend / "blocks")
    never = ["__init__.py", "data/block.py", "data/model.py", "util/json.py", "util/cache.py"]
    never += ["blocks/test/helper.py", "blocks/llm_test.py", "blocks/tracker/test_tickets.py"]
    return find(write(backend, dict.fromkeys(never, "raise RuntimeError")) / "blocks")


def test_all_loads_but_what_needs_the_platform(catalog):
    assert names(catalog) == BLOCKS
    assert {name: item.message.split(";")[0] for name, item in failures(catalog).items()} == {
        "platform_only.py": "backend.util.clients.get_scheduler_client "
        "needs the AutoGPT platform itself",
    }


@pytest.mark.parametrize("name", BLOCKS)
def test_the_fixture_passes(catalog, name, tmp_path, monkeypatch):
    monkeypatch.setenv("BLOCKHOST_SCRATCH_DIR", str(tmp_path))
    [found] = [block for block in catalog.blocks if block.name == name]
    code = """
        sys.modules["tiktoken"] = None  # It would download its tables.
        from backend.util.test import execute_block_test
        block_class = load_class(module, name)
        asyncio.run(execute_block_test(block_class()))
        wrong = block_class()
        wrong.test_output = [("another pin", 1)]
        try:
            asyncio.run(execute_block_test(wrong))
        except Exception:
            result = "only the right expectation passes"
    """
    outcome = in_worker(catalog, code, module=found.module, name=name)
    assert outcome == "only the right expectation passes"


def test_providers_and_constants_reach_the_descriptions(catalog):
    blocks = {block.name: block for block in catalog.blocks}
    [tracker] = blocks["OpenTicketBlock"].credential_fields
    assert (tracker.providers, tracker.types) == (["tracker"], ["api_key"])
    assert [blocks[name].costs[0].amount for name in BLOCKS[3:5]] == [2, 5]
    assert [blocks[name].block_type for name in BLOCKS[6:]] == ["WEBHOOK_MANUAL", "WEBHOOK"]
    assert [name for name in BLOCKS if blocks[name].disabled] == ["ShareFileBlock"]
    scopes = blocks["ShareFileBlock"].credential_fields[0].scopes
    assert len(scopes) == 18 + 5 + 1
    assert {"bookmark.write", "offline.access", "data:read_write"} <= set(scopes)


def test_an_enabled_provider_enables_its_blocks_and_oauth(monkeypatch):
    monkeypatch.setenv("BLOCKHOST_ENABLE_PROVIDER", "github,tracker")
    blocks = {block.name: block for block in find(SAMPLE).blocks}
    assert not blocks["ShareFileBlock"].disabled
    assert blocks["OpenTicketBlock"].credential_fields[0].types == ["api_key", "oauth2"]


def test_the_folder_is_served_with_tokens_from_the_vault(tmp_path):
    vault = ["--vault", str(tmp_path / "vault"), "--key-file", str(tmp_path / "key")]
    token = json.dumps({"access_token": "a-drive-token", "scopes": ["files"]})
    assert cli("vault", "init", *vault).returncode == 0
    stored = cli("vault", "set", "g", "--provider=google", "--type=oauth2", *vault, input=token)
    assert stored.returncode == 0, stored.stderr
    picker = """
        from blockhost import Block, BlockSchemaInput, BlockType, SchemaField
        from .social.post import AUTOMATIC, Picked
        class Picker(Block):
            class Input(BlockSchemaInput):
                file: Picked = SchemaField(json_schema_extra={"auto_credentials": AUTOMATIC})
            def __init__(self):
                super().__init__(id="p", input_schema=self.Input, block_type=BlockType.INPUT)
            async def run(self, input_data, *, drive, **kwargs):
                yield input_data.file.id, drive.auth_header()
    """
    more = write(tmp_path / "more", {"picker.py": picker})
    with Host(str(SAMPLE), str(more), *vault, "--scratch-dir", str(tmp_path)) as host:
        picked = host.run("Picker", {"file": {"id": "f", "_credentials_id": "g"}})
        older = host.run("OlderBlock", {"values": [1]}, context={"user_timezone": "Asia/Tokyo"})
        filled = host.run("FillFileBlock", {"file": "data:text/plain;base64,e3tuYW1lfX0="})
        heard = host.run("TaskHeardBlock", {"payload": {"number": 4}})
    assert picked.outputs == [("f", "Bearer [REDACTED]")]
    assert older.outputs == [("text", "OlderBlock [1] Asia/Tokyo")]
    assert filled.outputs[0] == ("text", "&lt;nobody&gt;")
    assert heard.outputs[0] == ("number", 4)
