"""Helpers for tests that drive the blocks in `blocks/` beside this file."""

import contextlib
import http.client
import itertools
import json
import time
from pathlib import Path

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from tests.support.host import Result, frames_of, wait_for

BLOCKS = Path(__file__).parent / "blocks"


class Running:
    """A run that has been read up to its first `outputs` outputs."""

    def __init__(self, host, block, data=None, *, outputs=1, **fields):
        self.call = host.start(block, data, **fields)
        self.frames = frames_of(self.call)
        self.seen, self.values = [], []
        while len(self.values) < outputs:
            self.seen.append(frame := next(self.frames))
            assert not frame.HasField("error"), frame.error
            if frame.HasField("output"):
                self.values.append(json.loads(frame.output.value_json))

    @property
    def pid(self):
        return self.values[0]

    def finish(self):
        return Result.of(itertools.chain(self.seen, self.frames))


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def is_dead(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def zygote(host):
    (process,) = psutil.Process(host.pid).children()
    return process


def workers(host):
    return [process for process in zygote(host).children() if not is_dead(process.pid)]


def is_serving(channel):
    answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=20)
    return answer.status == health_pb2.HealthCheckResponse.SERVING


def get(host, path):
    """The status and text of a page on the admin port."""
    with contextlib.closing(http.client.HTTPConnection(host.ready["admin"], timeout=20)) as admin:
        admin.request("GET", path)
        response = admin.getresponse()
        return response.status, response.read().decode()


def metric(host, name, **labels):
    families = text_string_to_metric_families(get(host, "/metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    return next((s.value for s in samples if (s.name, s.labels) == (name, labels)), None)


def refusal(call):
    """The status and text of a call that the host must have marked as not accepted."""
    with pytest.raises(grpc.RpcError) as caught:
        next(call()) if callable(call) else next(call)
    assert ("blockhost-accepted", "false") in [*map(tuple, caught.value.trailing_metadata())]
    return caught.value.code().name, caught.value.details()


def settles(measure):
    """Waits until two readings, a while apart, are the same."""

    def same():
        before = measure()
        time.sleep(0.5)
        return before == measure()

    wait_for(same, 60)
