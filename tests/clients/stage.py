"""Builds what clients/conformance/setup.yaml describes: a vault, certificates, files and hosts."""

import json
import os
import random
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from string import Template

import yaml
from click.testing import CliRunner

from blockhost.cli.main import cli
from blockhost.client import Client, start_host
from tests.clients.drivers import CLIENTS, PATIENCE
from tests.support.certificates import write_certificate
from tests.support.files import sha256
from tests.support.host import wait_for

CONFORMANCE = CLIENTS / "conformance"
BLOCKS = CONFORMANCE / "blocks"
SETUP = yaml.safe_load((CONFORMANCE / "setup.yaml").read_text(encoding="utf-8"))


class Stage:
    """Starts each host when it is first needed."""

    def __init__(self, folder):
        self._issuer = ThreadingHTTPServer(("127.0.0.1", 0), _BrokenIssuer)
        threading.Thread(target=self._issuer.serve_forever, args=(0.05,), daemon=True).start()
        self._hosts = {}
        self.token = SETUP["token"]
        self.names = {"shared": folder, "issuer": f"http://127.0.0.1:{self._issuer.server_port}"}
        (folder / "token").write_text(self.token + "\n")
        write_vault(folder, fill(SETUP["vault"], self.names))
        (folder / "writable").mkdir()
        write_vault(folder / "writable", {})
        _write_callers(folder)
        _write_certificates(folder)
        for name, size in SETUP["files"].items():
            (folder / name).write_bytes(data := random.Random(name).randbytes(size))
            self.names[f"{name.partition('.')[0]}_sha256"] = sha256(data)

    def host(self, name):
        if name not in self._hosts:
            flags = fill(SETUP["hosts"][name], self.names)
            self._hosts[name] = start_host(BLOCKS, "--workers=1", "--listen=127.0.0.1:0", *flags)
        return self._hosts[name]

    def stop_host(self, name):
        if host := self._hosts.pop(name, None):
            host.stop(timeout=10)

    def restart_host(self, name):
        """Kills the host, and returns its successor."""
        os.kill(self._hosts[name].pid, signal.SIGKILL)
        self.stop_host(name)
        return self.host(name)

    def drain_host(self, name):
        """Returns the host once it is draining. The caller must stop it."""
        host = self._hosts.pop(name)
        with Client(host.address) as client:
            assert client.healthy(deadline=PATIENCE)
            os.kill(host.pid, signal.SIGTERM)
            wait_for(lambda: not client.healthy(deadline=PATIENCE), PATIENCE, "the drain")
        return host

    def close(self):
        for name in list(self._hosts):
            self.stop_host(name)
        self._issuer.shutdown()
        self._issuer.server_close()


def fill(data, names):
    """Replaces ${name} in each string of the data."""
    match data:
        case str():
            return Template(data).substitute(names)
        case list():
            return [fill(item, names) for item in data]
        case dict():
            return {key: fill(value, names) for key, value in data.items()}
    return data


def write_vault(folder, entries):
    """Returns the flags that open the vault."""
    flags = [f"--vault={folder / 'vault'}", f"--key-file={folder / 'key'}"]
    commands = [(["init"], None)]
    for name, entry in entries.items():
        words = ["set", name, "--provider", entry["provider"], "--type", entry["type"]]
        words += ["--owner", entry["owner"]] if "owner" in entry else []
        commands.append((words, json.dumps(entry["fields"])))
    for words, secret in commands:
        result = CliRunner().invoke(cli, ["vault", *words, *flags], secret, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return flags


class _BrokenIssuer(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(503)

    def log_message(self, *_):
        pass


def _write_callers(folder):
    lines = []
    for name, caller in SETUP["callers"].items():
        (folder / f"{name}.token").write_text(caller["token"])
        rights = [f"{key} = {json.dumps(value)}" for key, value in caller.items() if key != "token"]
        lines += [f"[callers.{name}]", f'token_file = "{name}.token"', *rights]
    (folder / "callers.toml").write_text("\n".join(lines))


def _write_certificates(folder):
    authority = write_certificate(folder, "ca")
    write_certificate(folder, "stranger")
    write_certificate(folder, "host", authority)
    write_certificate(folder, "client", authority)
    for name in ("ca.pem", "client.pem", "client.key"):
        text = (folder / name).read_text()
        (folder / f"windows-{name}").write_text(text, encoding="utf-8-sig", newline="\r\n")
