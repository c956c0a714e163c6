"""The load generator and the harness, against right and wrong servers. No figure is judged."""

import json
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.measure import Settings, measure_row
from benchmarks.rows import ROWS, Case
from benchmarks.servers import BLOCKS, HERE, BenchError, Server
from tests.support.host import Host

pytestmark = pytest.mark.toolchains


@pytest.fixture(scope="module")
def generator(tmp_path_factory):
    path = tmp_path_factory.mktemp("load") / "load"
    subprocess.run(["go", "build", "-o", path, "."], cwd=HERE / "load", check=True)
    return path


def load(generator, address, *flags):
    command = [generator, "-address", address, "-seconds=0", "-warm-up=0", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_every_work_is_answered_and_sampled(generator):
    host = Server("blockhost", (BLOCKS, "--workers", "1"), vault=True)
    works = ("tiny", "credential", "keyed", "count", "batch", "echo", "file", "spin")
    cases = {work: Case(host, work, size=200, concurrency=2) for work in works}
    cases["stamp"] = Case(host, "stamp", size=5, method="once")
    cases["paced"] = Case(host, "paced", size=2, concurrency=2)
    cases["tiny on a session"] = replace(cases["tiny"], session=True)
    cases["count on a session"] = Case(host, "count", size=30_000, method="once", session=True)
    cases["http"] = ROWS["http"]["http"]
    cases["floor"] = ROWS["latency"]["floor"]
    samples = measure_row(cases, Settings(1, 0.02, generator=generator))
    assert samples.keys() == cases.keys()
    assert all(min(sample.values()) > 0 for (sample,) in samples.values())


@pytest.mark.parametrize(("row", "metric"), [("start", "start_us"), ("memory", "pss_mb")])
def test_a_fresh_host_is_sampled(generator, row, metric):
    case = replace(ROWS[row]["blockhost"], concurrency=1)
    samples = measure_row({"host": case}, Settings(1, 0.02, generator=generator))
    assert samples["host"][0][metric] > 0


def test_a_wrong_block_fails_the_run(generator, tmp_path):
    source = (HERE / "blocks" / "workloads.py").read_text()
    for right, wrong in [
        ("input_data.number + 1", "min(input_data.number + 1, 2)"),
        ("item in range(input_data.count)", "item in range(input_data.count - 1)"),
        ('"text", input_data.text', '"text", input_data.text[:-1] + "!"'),
        ("n * n", "n"),
        ('"file", input_data.file', '"file", File.from_bytes(input_data.file.open().read()[::-1])'),
    ]:
        assert right in source
        source = source.replace(right, wrong)
    (tmp_path / "wrong.py").write_text(source)
    with Host(tmp_path, "--workers", 1) as host:
        for work in ("batch", "count", "echo", "file", "spin"):
            done = load(generator, host.address, "-work", work, "-size=500")
            assert (done.returncode, done.stdout) == (1, "")
            assert f"{work} on blockhost: wrong answer" in done.stderr
        done = load(generator, host.address, "-server=session", "-work=count", "-size=500")
        assert done.returncode == 1 and "count on session: wrong answer" in done.stderr
    case = Case(Server("blockhost", (str(tmp_path), "--workers", "1")), "tiny", concurrency=2)
    with pytest.raises(BenchError, match="wrong answer: output 1 is next = 2"):
        measure_row({"host": case}, Settings(1, 0.02, generator=generator))


def test_a_server_that_cannot_start_is_reported_with_its_log(generator):
    case = Case(Server("blockhost", ("--no-such-flag",)), "tiny")
    with pytest.raises(BenchError, match="--no-such-flag"):
        measure_row({"host": case}, Settings(1, 0.02, generator=generator))


@contextmanager
def web_server(answer, status=200):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def tool_result(text, id=1, **more):
    return json.dumps({"id": id, "result": {"content": [{"text": text}], **more}})


UPPER, NEXT = '{"name":"upper","value":"HELLO"}\n', '{"name":"next","value":2}\n'
BOTH = '{"upper":"HELLO","next":2}'


@pytest.mark.parametrize(
    ("server", "status", "body", "right"),
    [
        ("fastapi", 200, UPPER + NEXT, True),
        ("fastapi", 500, UPPER + NEXT, False),
        ("fastapi", 200, "", False),
        ("fastapi", 200, UPPER, False),
        ("fastapi", 200, NEXT + UPPER, False),
        ("fastapi", 200, UPPER + NEXT + NEXT, False),
        ("fastapi", 200, UPPER + NEXT.replace("2", "3"), False),
        ("fastapi", 200, UPPER + NEXT.replace("next", "last"), False),
        ("fastapi", 200, UPPER + NEXT[:-2], False),
        ("mcp", 200, tool_result(BOTH), True),
        ("mcp", 200, tool_result(BOTH, id=2), False),
        ("mcp", 200, tool_result(BOTH, isError=True), False),
        ("mcp", 200, tool_result(BOTH.replace("2", "3")), False),
        ("mcp", 200, tool_result("Unknown tool"), False),
        ("mcp", 200, '{"id":1,"error":{"code":-32600}}', False),
    ],
)
def test_a_peers_answer_is_checked(generator, server, status, body, right):
    with web_server(lambda _: body, status) as address:
        done = load(generator, address, "-server", server)
    assert (done.returncode, "wrong answer" in done.stderr) == ((0, False) if right else (1, True))


def test_a_server_that_holds_values_back_fails(generator):
    def buffered(request):
        line = f'{{"name":"item","value":{time.time_ns()}}}\n'
        time.sleep(request["hold"])
        return line

    with web_server(buffered) as address:
        done = load(generator, address, "-server=fastapi", "-work=stamp")
    assert done.returncode == 1 and "values are held back" in done.stderr
