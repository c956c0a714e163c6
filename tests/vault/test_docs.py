"""The commands in docs/vault.md work, in the order in which they stand."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.pages import fenced
from tests.vault.kit import cli

PAGE = Path(__file__).parents[2] / "docs/vault.md"


def test_the_commands_on_the_page(tmp_path):
    script = "".join(fenced(PAGE, "sh"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    flags = ["--vault", tmp_path / "secrets.vault", "--key-file"]
    assert cli("verify", *flags, tmp_path / "vault.key").status == 1
    assert cli("verify", *flags, tmp_path / "next.key", "--json").json() == {
        "ok": True,
        "version": 1,
        "credentials": 4,
        "slots": [{"name": "next", "kind": "key-file"}],
        "opened_by": "next",
        "warnings": [],
    }
