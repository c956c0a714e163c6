"""Runs the examples of docs/block-helpers.md."""

import re
from ipaddress import ip_address
from pathlib import Path

import pytest

from blockhost import APIKeyCredentials, ExecutionContext
from blockhost.model.allow_list import AllowList
from tests.sdk.web import names, reply, serve, streamed
from tests.support.pages import fenced

__all__ = ["names", "serve"]

PAGE = Path(__file__).parents[2] / "docs/block-helpers.md"


@pytest.fixture
def examples():
    defined = {}
    for source in fenced(PAGE, "python"):
        exec(source, defined)
    return defined


async def test_http(examples, serve):
    site = serve(reply(body=b"[1]"), reply(404), streamed(b"data: a\n\n"))
    key = APIKeyCredentials(provider="any", api_key="key")
    assert await examples["find_item"](site.url, key) == [1]
    assert site.seen[0].headers["authorization"] == "Bearer key"
    assert await examples["find_item"](site.url) is None
    assert [pair async for pair in examples["follow"](site.url)] == [("event", "a")]


def test_the_allow_list_entries():
    table = PAGE.read_text(encoding="utf-8").split("| Entry |")[1].split("\n\n")[0]
    entries = re.findall(r"^\| `(.+?)` \|", table, re.M)
    assert AllowList(",".join(entries)).names("example.com", 80)
    allowed = AllowList(",".join(entries[:-1]))
    assert allowed.names("db.shop.svc.cluster.local", 80)
    assert allowed.covers(ip_address("10.20.3.4"), 80)
    assert not allowed.names("example.com", 80)


async def test_files(examples, tmp_path, monkeypatch):
    monkeypatch.setenv("BLOCKHOST_SCRATCH_DIR", str(tmp_path))
    context = ExecutionContext(graph_exec_id="graph", user_id="user")
    loud = await examples["shout"]("data:text/plain;base64,aGk=", context)
    assert loud == "data:text/plain;base64,SEk="


async def test_templates(examples):
    assert await examples["receipt"]({"item": "Tea & cake", "price": 4.5}) == "Tea & cake: 4.50"
