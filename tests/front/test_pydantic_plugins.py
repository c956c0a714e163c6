"""The zygote skips pydantic's search for plugins only when that would find none."""

import os
import shutil
import subprocess
import sys

import pydantic
import pytest

from tests.support.host import Host

_PLUGIN = """
class Plugin:
    def new_schema_validator(self, schema, schema_type, *_):
        print("plugin saw", schema_type.__name__)
        return None, None, None
plugin = Plugin()
"""

_PROGRAM = """
import sys
from blockhost.worker.pydantic_plugins import skip_search_if_none
skip_search_if_none()
import pydantic
class Model(pydantic.BaseModel):
    number: int
assert Model(number="1").number == 1
print("searched" if "importlib.metadata" in sys.modules else "skipped")
from pydantic.plugin._loader import PYDANTIC_ENTRY_POINT_GROUP
"""


@pytest.mark.parametrize(
    ("group", "zipped", "printed"),
    [
        ("other", False, ["skipped"]),
        ("pydantic", False, ["plugin saw Model", "searched"]),
        ("pydantic", True, ["plugin saw Model", "searched"]),
    ],
)
def test_an_installed_plugin_is_loaded(tmp_path, group, zipped, printed):
    path = tmp_path / "packages"
    (info := path / "watcher-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: watcher\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\nwatcher = watcher:plugin\n")
    (path / "watcher.py").write_text(_PLUGIN)
    if zipped:
        path = shutil.make_archive(str(path), "zip", path)
    env = {**os.environ, "PYTHONPATH": str(path)}
    output = subprocess.check_output([sys.executable, "-c", _PROGRAM], env=env, text=True)
    assert output.splitlines() == printed


_CARELESS = """
import email, html, importlib, logging
from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, SchemaField

VERSION = importlib.metadata.version("pydantic")
logging.handlers.MemoryHandler, logging.config.dictConfig

class Careless(Block):
    class Output(BlockSchemaOutput):
        found: list = SchemaField(description="What the modules gave.")

    def __init__(self):
        id = "7c1e5a52-6f0e-4a53-9d57-6f1b1c7a0001"
        super().__init__(id=id, input_schema=BlockSchemaInput, output_schema=self.Output)

    async def run(self, input_data, **kwargs):
        address = email.utils.parseaddr("A <a@example.com>")[1]
        yield "found", [VERSION, address, html.entities.html5["amp;"], hasattr(email, "nothing")]
"""


def test_a_block_may_use_the_modules_that_the_search_would_have_imported(tmp_path):
    (tmp_path / "careless.py").write_text(_CARELESS)
    with Host(tmp_path) as host:
        assert host.run("Careless").values == [[pydantic.VERSION, "a@example.com", "&", False]]
