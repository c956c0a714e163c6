import base64
import json
import os
import subprocess
import uuid

import pytest

from tests.clients.drivers import make
from tests.examples.pool import ROOT, Pool, free_address, program, running
from tests.support.host import wait_for

TEMPORAL = ROOT / ".tools/deploy/bin/temporal"


class Temporal:
    """Drives a server through Temporal's own command line."""

    def __init__(self, address):
        self.address = address

    def call(self, *words):
        command = [TEMPORAL, *words, "--address", self.address, "--output", "json"]
        return subprocess.run(command, capture_output=True, text=True, timeout=150)

    def worker(self, queue, pool, *addresses):
        flags = [f"-temporal={self.address}", f"-task-queue={queue}"]
        flags += [f"-hosts={','.join(addresses)}", f"-token-file={pool.token_file}"]
        return running(program("temporal"), *flags)

    def start(self, queue, kind, argument):
        workflow = Workflow(self, uuid.uuid4().hex)
        workflow.ask(
            "start", "--task-queue", queue, "--type", kind, "--input", json.dumps(argument)
        )
        return workflow


class Workflow:
    def __init__(self, temporal, id):
        self._temporal, self._id = temporal, id

    def ask(self, verb, *words):
        done = self._temporal.call("workflow", verb, "--workflow-id", self._id, *words)
        # `result` exits with 1 for a workflow that failed.
        assert done.returncode == 0 or (verb == "result" and done.stdout), done.stderr
        return done.stdout

    def outcome(self):
        return json.loads(self.ask("result"))

    def result(self):
        # The command's own rendering of a payload rounds large integers.
        outcome = json.loads(self.ask("result", "--no-json-shorthand-payloads"))
        assert outcome["status"] == "COMPLETED", outcome
        result = outcome["closeEvent"]["workflowExecutionCompletedEventAttributes"]["result"]
        return json.loads(base64.b64decode(result["payloads"][0]["data"]))

    def failure(self):
        """The innermost cause."""
        outcome = self.outcome()
        assert outcome["status"] == "FAILED", outcome
        failure = outcome["closeEvent"]["workflowExecutionFailedEventAttributes"]["failure"]
        while "cause" in failure:
            failure = failure["cause"]
        return failure

    def failure_type(self):
        return self.failure()["applicationFailureInfo"]["type"]


@pytest.fixture(scope="session")
def temporal():
    failure = make(ROOT / "deploy", "tools")
    assert failure is None, failure
    server = Temporal(free_address())
    ip, port = server.address.split(":")
    command = [TEMPORAL, "server", "start-dev", "--headless", "--ip", ip, "--port", port]
    with running(*command, env=os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}):
        wait_for(lambda: server.call("workflow", "list").returncode == 0, 120)
        yield server


@pytest.fixture
def pool(tmp_path):
    with Pool(tmp_path) as pool:
        yield pool
