"""Hosts that share a token, a vault and a journal, and the Go programs that call them."""

import contextlib
import json
import shutil
import socket
import subprocess
from pathlib import Path

from tests.clients.drivers import make
from tests.deploy.mounted import write_secrets
from tests.support.host import Host

ROOT = Path(__file__).parents[2]


def program(name):
    failure = make(ROOT / "deploy", "examples")
    assert failure is None, failure
    return ROOT / ".tools/examples" / name


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Pool(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self.token_file = folder / "token"
        blocks = shutil.copytree(Path(__file__).parent / "blocks", folder / "blocks")
        for name in ("csv_rows.py", "template.py", "hmac_sign.py"):
            shutil.copy(ROOT / "blocks" / name, blocks)
        served = [path for path in blocks.glob("*.py") if path.name != "hmac_sign.py"]
        self._flags = [*served, *write_secrets(folder), "--workers=1", "--strict"]
        self._flags += ["--pass-env=JOURNAL,HOST_NAME"]
        self.shared_state = f"--state=sqlite:{folder / 'runs.db'}"

    def start(self, name, *flags, address="127.0.0.1:0"):
        env = {"JOURNAL": self._folder, "HOST_NAME": name}
        return self.enter_context(Host(*self._flags, *flags, "--listen", address, env=env))

    def open_gate(self, book):
        (self._folder / f"{book}.gate").touch()

    def journal(self, book, host=None):
        path = self._folder / book
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [entry for entry in map(json.loads, lines) if host in (None, entry["host"])]
