"""Calls a host through the client that openapi-python-client has made, in that tool's Python."""

import io
import sys

from blockhost_client import AuthenticatedClient, models
from blockhost_client.api.blocks import run_grow, run_measure, run_text_statistics_block
from blockhost_client.api.host import get_block, get_file, list_blocks, put_file
from blockhost_client.types import File

client = AuthenticatedClient(*sys.argv[1:], httpx_args={"trust_env": False})

assert "Grow" in [block.name for block in list_blocks.sync(client=client).blocks]
assert get_block.sync("Nothing", client=client).error.code == "NOT_FOUND"

text = models.TextStatisticsBlockRequest(models.TextStatisticsBlockInput(text="one two"))
assert run_text_statistics_block.sync(client=client, body=text).outputs[0].value == 2

given = models.GrowInput(tree=models.GrowInputTree(label="seed"), number=10**30)
tree, successor = run_grow.sync(client=client, body=models.GrowRequest(given)).outputs
assert isinstance(tree, models.GrowTreeOutput) and tree.value.children[0].label == "seed"
assert isinstance(successor, models.GrowSuccessorOutput) and successor.value == 10**30 + 1

unknown = models.MeasureRequest.from_dict({"credentials": {"credentials": "nothing"}})
failed = run_measure.sync_detailed(client=client, body=unknown)
assert (failed.status_code, failed.parsed.error.code) == (422, "CREDENTIAL_NOT_FOUND")
key = {"provider": "acme", "type": "api_key", "api_key": "x" * 20}
inline = models.MeasureRequest.from_dict({"inline_credentials": {"credentials": key}})
assert run_measure.sync(client=client, body=inline).outputs[0].value == 20

stored = put_file.sync(client=client, body=File(io.BytesIO(b"\x00\xff")), name="a.bin")
assert get_file.sync(stored.ref, client=client).payload.read() == b"\x00\xff"

print("all went well")
