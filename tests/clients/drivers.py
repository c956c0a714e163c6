"""Each language's conformance driver, as a child process."""

import fcntl
import json
import os
import queue
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

import pytest

CLIENTS = Path(__file__).parents[2] / "clients"
PATIENCE = 90

COMMANDS = {
    "python-sync": [sys.executable, CLIENTS / "python/driver.py", "sync"],
    "python-async": [sys.executable, CLIENTS / "python/driver.py", "async"],
    "go": [CLIENTS / ".tools/go-driver"],
    "typescript": ["node", CLIENTS / "typescript/build/driver.js"],
    "java": [CLIENTS / "java/target/driver"],
}
BUILDS = {
    "go": (CLIENTS, "driver-go"),
    "typescript": (CLIENTS / "typescript", "driver"),
    "java": (CLIENTS / "java", "driver"),
}
# A first build downloads and compiles the language's gRPC library.
BUILT = [pytest.mark.toolchains, pytest.mark.timeout(600)]
LANGUAGES = [pytest.param(name, marks=BUILT if name in BUILDS else []) for name in COMMANDS]


@cache
def make(folder, *targets):
    """Returns the output of a failed build, so that a failure is not built again for each test."""
    # Test processes run side by side, and two builds in one folder would spoil each other.
    with open(folder / "Makefile") as makefile:
        fcntl.flock(makefile, fcntl.LOCK_EX)
        done = subprocess.run(["make", "-C", folder, *targets], capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode else None


def build(language):
    return make(*BUILDS[language])


class Driver:
    def __init__(self, language, proxy=None):
        if language in BUILDS and (failure := build(language)) is not None:
            pytest.fail(f"the {language} driver does not build:\n{failure}")
        self.language = language
        self._env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        if proxy:
            self._env |= {"https_proxy": proxy, "HTTPS_PROXY": proxy}
        self.process = None

    def ask(self, request, react=lambda event: None):
        """Returns the events that answer the request. The last is the end event."""
        if self.process is None:
            self._start()
        try:
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.process.stdin.flush()
            events = []
            while not events or events[-1]["event"] != "end":
                events.append(self._next_event())
                react(events[-1])
            return events
        except BaseException:
            # It is in the middle of an answer, so the next scenario needs a new one.
            self.kill()
            raise

    def kill(self):
        if process := self.process:
            self.process = None
            process.kill()
            process.wait()
            process.stdin.close()

    def _start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(COMMANDS[self.language], env=self._env, **pipes)
        self._lines = queue.SimpleQueue()
        threading.Thread(target=_pump, args=(self.process.stdout, self._lines), daemon=True).start()

    def _next_event(self):
        try:
            line = self._lines.get(timeout=PATIENCE)
        except queue.Empty:
            pytest.fail(f"the {self.language} driver was silent for {PATIENCE} s")
        assert line, f"the {self.language} driver exited"
        return json.loads(line)


def _pump(stream, lines):
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(None)
