"""The zygote skips pydantic's search for plugins only when that would find none."""

import os
import shutil
import subprocess
import sys

import pytest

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
