"""Times a host whose vault has 10,000 credentials: `python -m benchmarks.many_credentials`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from blockhost.client import Client

CREDENTIALS, AT_ONCE, ROUNDS = 10_000, 100, 5
BLOCKHOST = [sys.executable, "-m", "blockhost"]
VAULT = ["--vault", "secrets.vault", "--key-file", "vault.key"]
CONFIG = '[callers.app]\ntoken_file = "app.token"\nmanage_credentials = true\n'
BLOCK = """\
from blockhost import Block, BlockSchemaInput, CredentialsField, CredentialsMetaInput

class Use(Block):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = CredentialsField()

    def __init__(self):
        super().__init__(id="5a1e7c3b-9d24-4f60-8b17-c2e4a6d8f013", input_schema=self.Input)

    async def run(self, input_data, **kwargs):
        return
        yield
"""


class Issuer(ThreadingHTTPServer):
    request_queue_size = 2 * AT_ONCE


class AnswerAfterASecond(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(1)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({**new_tokens(), "expires_in": 3600}).encode())

    def log_message(self, *_: object) -> None:
        pass


def new_tokens() -> dict[str, str]:
    return {"access_token": os.urandom(32).hex(), "refresh_token": os.urandom(32).hex()}


def expired_tokens(token_url: str) -> Iterator[str]:
    common = {"provider": "acme", "type": "oauth2", "token_url": token_url, "client_id": "app"}
    for number in range(CREDENTIALS):
        own = {"id": str(number), "owner": str(number), "access_token_expires_at": 0}
        yield json.dumps({**common, **own, **new_tokens()})


def measure(client: Client) -> dict[str, list[float]]:
    """Returns the seconds that each round took. It raises if any call fails."""

    def run(id: str) -> None:
        client.run("Use", credentials={"credentials": id}, context={"user_id": id})

    def put(id: str) -> None:
        client.put_credential(f"new-{id}", provider="acme", type="api_key", fields={"api_key": id})

    cases: list[tuple[str, Callable[[str], None], int]] = [
        ("one PutCredential", put, 1),
        (f"{AT_ONCE} PutCredential calls at once", put, AT_ONCE),
        (f"{AT_ONCE} runs at once that each need a refresh", run, AT_ONCE),
    ]
    seconds, ids = defaultdict(list), map(str, range(CREDENTIALS))
    with ThreadPoolExecutor(AT_ONCE) as threads:
        for name, call, count in cases * ROUNDS:
            began = time.monotonic()
            list(threads.map(call, [next(ids) for _ in range(count)]))
            seconds[name].append(time.monotonic() - began)
    assert len(client.list_credentials()) == CREDENTIALS + ROUNDS * (1 + AT_ONCE)
    return seconds


def main(folder: Path, token_url: str) -> None:
    (folder / "use.py").write_text(BLOCK)
    (folder / "blockhost.toml").write_text(CONFIG)
    (folder / "app.token").write_text(token := os.urandom(32).hex())
    (folder / "tokens.jsonl").write_text("\n".join(expired_tokens(token_url)))
    for step in (["init"], ["import", "tokens.jsonl"]):
        command = [*BLOCKHOST, "vault", *step, *VAULT]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    print(f"the file has {(folder / 'secrets.vault').stat().st_size / 1e6:.1f} MB")
    flags = "--config blockhost.toml --listen 127.0.0.1:0 --log-level error --exit-with-stdin"
    command = [*BLOCKHOST, "serve", "use.py", *VAULT, *flags.split()]
    with subprocess.Popen(
        command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as host:
        assert host.stdout
        with Client(json.loads(host.stdout.readline())["listen"][0], token=token) as client:
            for name, each in measure(client).items():
                print(
                    f"{name}: {statistics.median(each):.2f} s ({min(each):.2f} to {max(each):.2f})"
                )


if __name__ == "__main__":
    with (
        Issuer(("127.0.0.1", 0), AnswerAfterASecond) as issuer,
        tempfile.TemporaryDirectory() as at,
    ):
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        main(Path(at), f"http://127.0.0.1:{issuer.server_port}/token")
        issuer.shutdown()
