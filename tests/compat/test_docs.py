"""Holds docs/autogpt.md true: its names, commands, failures and differences."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from blockhost.compat.table import MODULES
from tests.discovery.harness import block, failures, find, names, with_backend, write

PAGE = (Path(__file__).parents[2] / "docs/autogpt.md").read_text()


def rows(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [line[2:-2].split(" | ") for line in lines[1:]]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def test_the_listed_names_are_the_ones_that_import():
    listed = {f"backend.{quoted(row[0])[0]}": quoted(row[1]) for row in rows("Modules and names")}
    listed["backend.data.block"] += listed["backend.blocks._base"]
    code = """
        result = {}
        for module in modules:
            exec(f"from {module} import *", imported := {})
            result[module] = imported.keys() - {"__builtins__"}
    """
    imported = with_backend(code, modules=list(MODULES))
    assert imported == {module: set(found) for module, found in listed.items()}


def test_what_does_not_load_and_what_still_does(tmp_path):
    refused = {quoted(row[0])[0]: quoted(row[1])[0] for row in rows("What does not load")}
    older = "".join(quoted(row[0])[0] + "\n" for row in rows("Older spellings"))
    files = {f"{module}.py": f"import {module}" for module in refused}
    catalog = find(write(tmp_path, files | {"older.py": block("Older", before=older)}))
    assert names(catalog) == ["Older"]
    assert [
        name for name in refused if refused[name] not in failures(catalog)[f"{name}.py"].message
    ] == []


def test_the_commands_work(tmp_path):
    sample = Path(__file__).with_name("sample")
    shutil.copytree(sample / "social", tmp_path / "backend/blocks/github")
    outputs = []
    for line in re.findall(r"^blockhost .*", PAGE, re.MULTILINE):
        command = [sys.executable, "-m", *shlex.split(line)]
        outputs.append(subprocess.check_output(command, cwd=tmp_path, text=True))
    assert all("ShareFileBlock" in output for output in outputs)
    assert ["disabled" in outputs[0], "disabled" in outputs[2]] == [True, False]
