"""Runs the examples, commands and tables of docs/writing-blocks.md."""

import json
import os
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from pydantic import SecretStr

import blockhost
from tests.sdk.schemas import encode, inputs, output_fault, paths, read, refusal
from tests.support.host import cli
from tests.support.pages import fenced

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/writing-blocks.md"
TEXT = PAGE.read_text(encoding="utf-8")
NAMES = {kind.__name__: kind for kind in [datetime, timedelta, Decimal, Any, SecretStr]}


def rows(header):
    """The cells of the table with this header, without their backticks."""
    lines = TEXT.split(header)[1].split("\n\n")[0].splitlines()[2:]
    assert lines
    return [[cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines]


def evaluate(text):
    return eval(text, {**NAMES, "UTC": UTC, "np": np, "pd": pd})


@pytest.fixture
def project(tmp_path):
    (tmp_path / "my_blocks").mkdir()
    (tmp_path / "my_blocks/examples.py").write_text("\n\n".join(fenced(PAGE, "python")))
    return tmp_path


def test_the_commands(project):
    test, run = (shlex.split(line)[1:] for line in fenced(PAGE, "sh")[0].splitlines())
    tested = cli(*test, "--json", cwd=project)
    assert [result["status"] for result in json.loads(tested.stdout)["results"]] == ["passed"] * 3
    ran = cli(*run, cwd=project)
    assert ran.returncode == 0, ran.stderr
    assert re.search(r"\babc\b.*\bde\b", ran.stdout, re.DOTALL)


@pytest.mark.slow
def test_the_examples_pass_a_strict_type_check_that_catches_mistakes(project):
    mistakes = [
        "ChunkTextBlock.Input(text='').txet",
        "ChunkTextBlock.Input(text='').size.upper()",
        "APIKeyCredentials.model_validate({}).api_key + ''",
        "PseudonymBlock().merge_stats(1)",
        "from blockhost import Blok",
    ]
    source = project / "my_blocks/examples.py"
    first = source.read_text().count("\n") + 1
    source.write_text(source.read_text() + "\n".join(mistakes))
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", source],
        cwd=project,
        env={**os.environ, "MYPYPATH": str(ROOT), "MYPY_CACHE_DIR": os.devnull},
        capture_output=True,
        text=True,
    )
    lines = {int(line) for line in re.findall(r":(\d+): error", checked.stdout)}
    assert lines == set(range(first, first + len(mistakes))), checked.stdout


@pytest.mark.parametrize(("kind", "text", "seen"), rows("| Type | JSON | `run` sees |"))
def test_the_input_table(kind, text, seen):
    schema, data = inputs(x=evaluate(kind)), f'{{"x": {text}}}'.encode()
    if seen == "invalid":
        assert paths(refusal(schema, data)) == ["/x"]
    else:
        assert repr(read(schema, data).x) == repr(evaluate(seen))


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    rows("| Pin | Yielded | JSON |") + rows("| Pin | With numpy or pandas | JSON |"),
)
def test_the_output_table(kind, value, text):
    if text == "invalid":
        assert output_fault(evaluate(kind), evaluate(value)).path.startswith("/pin")
    else:
        assert encode(evaluate(kind), evaluate(value)) == text


def test_the_ways_to_declare_a_credential():
    names = {name: getattr(blockhost, name) for name in blockhost.__all__}
    for _, cell in rows("| To | Write |")[1:]:
        *setup, expression = [code for code in cell.split("`")[::2] if "(" in code]
        exec("\n".join(setup), names)
        schema = inputs(credentials=(blockhost.CredentialsMetaInput, eval(expression, names)))
        assert list(schema.get_credentials_fields_info()) == ["credentials"]
