"""What the vault's tests share."""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from blockhost._errors import UserError
from blockhost.cli.vault.commands import vault as vault_group
from blockhost.cli.vault.options import open_live_vault, open_vault_file
from blockhost.model.credentials import Entry

SAMPLE = Path(__file__).parent / "v1"
BLOCKS = Path(__file__).parent / "blocks"
CALLERS = {
    "admin": "manage_credentials = true",
    "billing": 'manage_credentials = true\ncredentials = ["billing-*"]',
    "reader": "",
}


@dataclass
class Outcome:
    status: int
    text: str

    def json(self):
        assert self.status == 0, self.text
        return json.loads(self.text)


def cli(*args, stdin=None, env=None):
    """Runs `blockhost vault ARGS` in this process."""
    result = CliRunner().invoke(vault_group, list(map(str, args)), input=stdin, env=env)
    if isinstance(error := result.exception, UserError):
        return Outcome(error.exit_status, f"{error.message}\n{error.hint}")
    if result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    return Outcome(result.exit_code, result.output if result.exit_code else result.stdout)


class Vault:
    """A new vault with a key file."""

    def __init__(self, folder, create=True):
        self.path = folder / "secrets.vault"
        self.key = folder / "vault.key"
        assert not create or self.cli("init").status == 0

    @property
    def flags(self):
        return ["--vault", str(self.path), "--key-file", str(self.key)]

    def cli(self, *args, stdin=None):
        return cli(*args, *self.flags, stdin=stdin)

    def try_set(self, entry_id, secret, kind="api_key", *flags):
        stdin = json.dumps(secret) if isinstance(secret, dict) else secret
        return self.cli("set", entry_id, "--provider", "acme", "--type", kind, *flags, stdin=stdin)

    def set(self, *args):
        outcome = self.try_set(*args)
        assert outcome.status == 0, outcome.text

    def swap_in(self, data):
        """Replaces the file as a tool that knows nothing of the lock would."""
        draft = self.path.with_name("draft")
        draft.write_bytes(data)
        draft.replace(self.path)

    def file(self):
        return open_vault_file(self.path, self.key, None)

    def entries(self):
        return self.file().read().entries

    def live(self):
        return open_live_vault(self.path, self.key, None)


def api_key(entry_id, secret="secret"):
    return Entry(entry_id, "acme", "api_key", {"api_key": secret})


def write_callers(folder):
    """Writes a configuration file that defines CALLERS, and returns its path."""
    tables = []
    for name, rights in CALLERS.items():
        (folder / f"{name}.token").write_text(f"the-long-token-of-{name}")
        tables.append(f'[callers.{name}]\ntoken_file = "{name}.token"\n{rights}\n')
    (folder / "blockhost.toml").write_text("".join(tables))
    return folder / "blockhost.toml"


def bearer(caller):
    return [("authorization", f"Bearer the-long-token-of-{caller}")]


def swap_data_link(mount, files):
    """Publishes `files` in a folder as the kubelet updates a mounted Secret."""
    version = mount / f"..{time.monotonic_ns()}"
    version.mkdir(parents=True)
    for name, data in files.items():
        (version / name).write_bytes(data)
        os.utime(version / name, (0, 0))
        if not (mount / name).is_symlink():
            (mount / name).symlink_to(f"..data/{name}")
    (mount / "..data_tmp").symlink_to(version.name)
    (mount / "..data_tmp").replace(mount / "..data")
