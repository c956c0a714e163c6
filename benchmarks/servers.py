"""Starts and stops the servers."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import many_blocks

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parent / ".tools" / "bench"
PEER_PYTHON = TOOLS / "peers" / "bin" / "python"
BLOCKS = str(HERE / "blocks")
NAMES = {
    "blockhost": "blockhost",
    "floor": "bare gRPC",
    "fastapi": "FastAPI",
    "mcp": "MCP",
    "release": "the last release",
}
# The commit of the last release, whose start and memory are measured beside today's.
RELEASE = "3618555"

_BLOCKHOST = [sys.executable, "-m", "blockhost"]
_UVICORN = ["--loop", "uvloop", "--http", "httptools", "--ws", "none", "--no-access-log"]
_UVICORN += ["--no-proxy-headers", "--no-server-header", "--no-date-header"]
# The caller's shell must not change a default, or keep bytecode from being cached.
_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("BLOCKHOST_", "UVICORN_", "OTEL_", "PYTHON", "WEB_CONCURRENCY"))
}


class BenchError(Exception):
    """A server or an answer was wrong, so there is no figure to report."""


@dataclass(frozen=True)
class Server:
    kind: str
    args: tuple[str, ...] = ()
    """More arguments for `blockhost serve`."""
    vault: bool = False
    generated_blocks: int = 0
    """How many generated block files it serves, if any."""
    http: bool = False
    """Whether the load goes to its HTTP port."""


@dataclass(frozen=True)
class Running:
    process: subprocess.Popen
    port: int
    launched_at: float

    def await_listener(self) -> None:
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.02)
        raise BenchError("the server did not start")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def launch(server: Server, port: int, serve_args: Sequence[str] = ()) -> Iterator[Running]:
    """Starts a server and yields it at once, before it listens. Every server logs to a file."""
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "ab") as log:
        command = _command(server, port, serve_args)
        if server.vault:
            command += _make_vault(folder)
        imports = [_release()] if server.kind == "release" else []
        if server.generated_blocks:
            count = server.generated_blocks
            blocks, libraries = many_blocks.write(TOOLS / f"blocks-{count}", count)
            command += [str(blocks), "--strict"]
            imports.append(libraries)
        env = _ENVIRONMENT | ({"PYTHONPATH": os.pathsep.join(map(str, imports))} if imports else {})
        process = subprocess.Popen(
            command, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            yield Running(process, port, time.perf_counter())
        except BenchError as error:
            if process.poll() is not None:
                tail = Path(log.name).read_text(errors="replace")[-2000:]
                error.add_note(f"{NAMES[server.kind]} exited, and its log ends:\n{tail}")
            raise
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _command(server: Server, port: int, serve_args: Sequence[str]) -> list[str]:
    if server.kind in ("blockhost", "release"):
        flag = ["--listen", "127.0.0.1:0", "--http-listen"] if server.http else ["--listen"]
        return [*_BLOCKHOST, "serve", *flag, f"127.0.0.1:{port}", *serve_args, *server.args]
    if server.kind == "floor":
        return [sys.executable, str(HERE / "peers" / "floor.py"), str(port)]
    app = [f"{server.kind}_app:app", "--app-dir", str(HERE / "peers"), "--port", str(port)]
    return [str(PEER_PYTHON), "-m", "uvicorn", *app, *_UVICORN]


def _release() -> Path:
    """Returns a folder with the last release's package and blocks, taken from git once."""
    folder = TOOLS / f"release-{RELEASE}"
    if not (folder / "blockhost").exists():
        archive = subprocess.run(
            ["git", "archive", RELEASE, "blockhost", "blocks"], cwd=HERE.parent, capture_output=True
        )
        if archive.returncode:
            raise BenchError(f"git lacks commit {RELEASE}; leave `release` out of --servers")
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def _make_vault(folder: str) -> list[str]:
    flags = ["--vault", f"{folder}/vault", "--key-file", f"{folder}/key"]
    for step in (["init"], ["set", "bench", "--provider", "bench", "--type", "api_key"]):
        subprocess.run(
            [*_BLOCKHOST, "vault", *step, *flags],
            input=os.urandom(20).hex().encode(),
            env=_ENVIRONMENT,
            capture_output=True,
            check=True,
        )
    return flags
