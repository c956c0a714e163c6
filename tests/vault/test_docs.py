"""The commands in docs/vault.md work, in the order in which they stand."""

from pathlib import Path

from tests.support.pages import fenced, run_script
from tests.vault.kit import cli

PAGE = Path(__file__).parents[2] / "docs/vault.md"


def test_the_commands_on_the_page(tmp_path):
    run_script("".join(fenced(PAGE, "sh")), tmp_path)

    flags = ["--vault", tmp_path / "secrets.vault", "--key-file"]
    assert cli("verify", *flags, tmp_path / "vault.key").status == 1
    assert cli("verify", *flags, tmp_path / "next.key", "--json").json() == {
        "ok": True,
        "version": 2,
        "credentials": 9,
        "slots": [{"name": "next", "kind": "key-file"}],
        "opened_by": "next",
        "warnings": [],
    }
