"""What `check` says about models and clients, and the examples of the page on resources."""

import json
import re
import sys
import textwrap

from tests.support.host import cli
from tests.support.pages import fenced, run_script
from tests.support.probes import BLOCKS

HEADER = """
import functools, json, sqlite3, types
import aiohttp as http
from aiohttp import ClientSession
from blockhost import resource
from .probe import ProbeBase

_client, _clients = None, {}
torch = types.ModuleType("torch")
torch.load = len
EARLY = torch.load("")

def load():
    import onnxruntime as ort
    return ort.InferenceSession("helper")

@functools.cache
def cached():
    return ClientSession("cached")

@resource
def model():
    import torch
    return load(), torch.load("proper")

def create_pool():
    return []
"""
EVERY_RUN, BY_HAND = "warning: .* in every run", "warning: .* cached by hand"
# The body of a synchronous `run`, and a pattern for the finding about it.
CASES = {
    "Pretrained": ('from transformers import AutoModel\nAutoModel.from_pretrained("a")', EVERY_RUN),
    "Helper": ("load()", EVERY_RUN),
    "Connecting": ("import asyncpg\nasyncpg.create_pool()", EVERY_RUN),
    "AtImport": ("len([EARLY])", "warning: EARLY is made at every import"),
    "Unknown": ("global _client\n_client = create_pool()", "note: _client seems to be"),
    "Counting": ("global _total\n_total = len(kwargs)", None),
    "Cached": ("cached()", BY_HAND),
    "Global": ("global _client\n_client = _client or http.ClientSession()", BY_HAND),
    "Keyed": ("made = ClientSession()\n_clients[1] = made", BY_HAND),
    "OnTheClass": ("type(self).client = ClientSession()", BY_HAND),
    "Unawaited": ("session = model()", "not awaited"),
    "Proper": ("model.get()", None),
    "OneRequest": ("self.session = ClientSession()", "note: ClientSession is called again"),
    "Lookalikes": (
        'json.load(kwargs), sqlite3.connect(""), create_pool(), self.load_model()',
        None,
    ),
    "Shadowed": ("load = len\nload(kwargs)", None),
}


def test_check_points_to_resource_and_raises_no_false_alarm(tmp_path):
    (tmp_path / "probe.py").write_text((BLOCKS / "probe.py").read_text())
    blocks = [
        f"class {name}(ProbeBase):\n    def run(self, input_data, **kwargs):\n"
        + textwrap.indent(f'{body}\nyield "value", 1\n', " " * 8)
        for name, (body, _) in CASES.items()
    ]
    (tmp_path / "cases.py").write_text("\n".join([HEADER, *blocks]))
    report = json.loads(cli("check", tmp_path, "--json").stdout)
    findings = [found for found in report["findings"] if found["rule"] in ("resource", "load")]
    expected = {name: part for name, (_, part) in CASES.items() if part}
    assert sorted(found["block"] for found in findings) == sorted(expected)
    for found in findings:
        assert re.search(expected[found["block"]], f"{found['level']}: {found['message']}")


def test_the_examples_of_the_page(tmp_path):
    block, tests = fenced("docs/resources.md", "python")
    (tmp_path / "blocks").mkdir()
    (tmp_path / "blocks/count_words.py").write_text(block)
    (tmp_path / "test_words.py").write_text(tests)
    script = f"{sys.executable} -m pytest -q -s --blockhost blocks test_words.py blocks"
    printed = run_script(script, tmp_path).stdout
    assert "3 passed" in printed
    assert (printed.count("loading"), printed.count("cleaning up")) == (1, 1)
