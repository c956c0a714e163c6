"""A real `blockhost serve` in a child process, and a raw gRPC client for it."""

import asyncio
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from datetime import timedelta

import grpc

from blockhost.v1 import blockhost_pb2 as pb
from blockhost.v1 import blockhost_pb2_grpc as rpc

BLOCKHOST = [sys.executable, "-m", "blockhost"]


def after(code):
    """The command, begun after some Python. `preexec_fn` would fork a process that has gRPC."""
    script = f"import os, resource, sys; {code}; os.execv(sys.argv[1], sys.argv[1:])"
    return [sys.executable, "-c", script, *BLOCKHOST]


def cli(*args, env=None, command=BLOCKHOST, **options):
    """Runs the command to its end."""
    return subprocess.run(
        [*command, *map(str, args)],
        capture_output=True,
        text=True,
        timeout=120,
        env={**os.environ, **(env or {})},
        **({} if "input" in options else {"stdin": subprocess.DEVNULL}),
        **options,
    )


def wait_for(condition, seconds=30, what="the condition"):
    """The condition's first true result. The bound is generous: it only stops a hang."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return result


async def until(condition, seconds=60):
    """`wait_for` in a coroutine."""
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.005)


def request(block, data=None, **fields):
    """`data` is a dict or JSON text; durations may be seconds."""
    for name in ("timeout", "heartbeat_interval"):
        if isinstance(fields.get(name), int | float):
            fields[name] = timedelta(seconds=fields[name])
    if data is not None:
        fields["input_json"] = data if isinstance(data, str) else json.dumps(data, default=str)
    return pb.RunRequest(block=block, **fields)


def frames_of(call):
    for response in call:
        yield from response.frames


@dataclass
class Result:
    frames: list
    outputs: list = field(default_factory=list)
    logs: list = field(default_factory=list)
    error: pb.ErrorFrame | None = None
    done: pb.DoneFrame | None = None

    @classmethod
    def of(cls, frames):
        """Also holds the frames to the order that the proto promises."""
        result = cls(list(frames))
        kinds = [frame.WhichOneof("kind") for frame in result.frames]
        assert kinds[0] == "started" and kinds[-1] in ("done", "error"), kinds
        assert set(kinds[1:-1]) <= {"output", "log", "heartbeat"}, kinds
        pieces = []
        for kind, frame in zip(kinds, result.frames, strict=True):
            assert not pieces or kind in ("output", "error"), kinds
            if kind == "output":
                pieces.append(frame.output.value_json)
                if not frame.output.partial:
                    result.outputs.append((frame.output.name, json.loads("".join(pieces))))
                    pieces = []
            elif kind == "log":
                result.logs.append(frame.log)
        setattr(result, kinds[-1], getattr(result.frames[-1], kinds[-1]))
        return result

    @property
    def code(self):
        """ "DONE", or the error's code without its prefix."""
        if self.error is None:
            return "DONE"
        return pb.ErrorCode.Name(self.error.code).removeprefix("ERROR_CODE_")

    @property
    def values(self):
        return [value for _, value in self.outputs]

    @property
    def run_id(self):
        return self.frames[0].started.run_id


class Host:
    def __init__(self, *args, env=None, command=BLOCKHOST, verb="serve", **options):
        args = [str(arg) for arg in args]
        if "--listen" not in args:
            args += ["--listen", "127.0.0.1:0"]
        self._log = tempfile.NamedTemporaryFile(mode="ab", suffix=".log")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, verb, "--exit-with-stdin", *args],
            env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **{"stderr": self._log, **options},
        )
        self._final_log = None
        self.channel = None
        try:
            assert select.select([self.process.stdout], [], [], 120)[0], "no ready line"
            line = self.process.stdout.readline()
            assert line, f"the host did not start:\n{self.log()}"
        except BaseException:
            self.close()
            raise
        self.ready = json.loads(line)
        self.address, self.pid = self.ready["listen"][0], self.ready["pid"]
        self.channel = grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)])
        self.stub = rpc.BlockServiceStub(self.channel)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def start(self, block, data=None, *, deadline=120, metadata=None, **fields):
        """The call, not yet read."""
        return self.stub.Run(request(block, data, **fields), timeout=deadline, metadata=metadata)

    def run(self, block, data=None, **fields):
        return Result.of(frames_of(self.start(block, data, **fields)))

    def log(self):
        if self._final_log is not None:
            return self._final_log
        with open(self._log.name, encoding="utf-8") as file:
            return file.read()

    def log_lines(self):
        return [json.loads(line) for line in self.log().split("\n")[:-1]]

    def stop(self):
        """Drains, and returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def close(self):
        if self.channel:
            self.channel.close()
        try:
            self.stop()
        finally:
            self.process.kill()
            self.process.wait()
            self.process.stdin.close()
            self.process.stdout.close()
            self._final_log = self.log()
            self._log.close()
