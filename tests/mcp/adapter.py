"""A real `blockhost mcp` in a child process, and a client that shows every line that it writes."""

import itertools
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support.host import BLOCKHOST, wait_for

BLOCKS = Path(__file__).parent / "blocks"
SECRETS = {"FIRST": "first-secret", "SECOND": "second-secret"}
CONFIG = """
[credentials.bound-id]
provider = "acme"
type = "api_key"
api_key = { env = "FIRST" }

[credentials.other-id]
provider = "acme"
type = "api_key"
api_key = { env = "SECOND" }
"""
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}


class Adapter:
    def __init__(self, *args, env=None, command=(*BLOCKHOST, "mcp"), cwd=None):
        self._log = tempfile.NamedTemporaryFile(mode="ab")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, *map(str, args)],
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._ids = itertools.count(1)
        self.notifications = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
            for file in (self.process.stdin, self.process.stdout, self._log):
                file.close()

    def log(self):
        return Path(self._log.name).read_text()

    def url(self):
        def announced():
            assert self.process.poll() is None, self.log()
            return re.search(r"listening on (\S+)\n", self.log())

        return wait_for(announced, 120)[1]

    def greet(self):
        self.request("initialize", HELLO)
        self.send(method="notifications/initialized")
        return self

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def start(self, method, params):
        self.send(id=(id := next(self._ids)), method=method, params=params)
        return id

    def read(self):
        """The next line, which has to be a message of the protocol."""
        line = self.process.stdout.readline()
        assert line, self.log()
        message = json.loads(line)
        assert message["jsonrpc"] == "2.0"
        return message

    def request(self, method, params):
        """The response. `notifications` then holds what came before it."""
        id, self.notifications = self.start(method, params), []
        while "method" in (message := self.read()):
            self.notifications.append(message)
        assert message["id"] == id
        return message

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list", {})["result"]["tools"]}

    def call(self, name, /, **arguments):
        return self.request("tools/call", {"name": name, "arguments": arguments})["result"]

    def notified(self, kind):
        method = f"notifications/{kind}"
        return [each["params"] for each in self.notifications if each["method"] == method]


def text_of(result):
    return "\n".join(each["text"] for each in result["content"] if each["type"] == "text")
