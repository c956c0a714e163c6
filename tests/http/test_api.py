"""The routes, on one host that needs no token."""

import codecs
import contextlib
import gzip
import json
import random
import select
from pathlib import Path
from urllib.parse import quote

import pytest
from click.testing import CliRunner

from blockhost._errors import ConfigError
from blockhost.cli.main import cli
from blockhost.v1 import blockhost_pb2 as pb
from tests.http.kit import EVENTS, events_in, refused, serving, status_on, values
from tests.keyed import kit as keyed
from tests.support import files
from tests.support.host import wait_for
from tests.support.probes import BLOCKS, lines, metric, settles

FILE_BLOCKS = Path(__file__).with_name("file_blocks")
MIB = 2**20
FRIEND = "https://app.example"
KEY = {"provider": "acme", "type": "api_key", "api_key": "sk-0123456789abcdefghij"}


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    flags = ["--cors-origin", FRIEND, "--admin-listen", "127.0.0.1:0", "--scratch-dir", scratch]
    limits = ["--max-request-size=2MiB", "--max-answer-size=5MiB", "--max-file-size=4MiB"]
    with serving(BLOCKS, FILE_BLOCKS, keyed.BLOCKS, "--strict", "--ui", *flags, *limits) as web:
        web.scratch = scratch
        yield web
        ours = ("asyncio", "blockhost.http", "blockhost.server")
        logged = [line for line in web.host.log_lines() if line.get("logger") in ours]
        assert [line for line in logged if line["level"] == "error"] == []


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


def test_listings_are_what_the_commands_print(web):
    def printed(*args):
        result = CliRunner().invoke(cli, [*args, "--json", "--connect", web.host.address])
        return json.loads(result.stdout)

    assert web.get("/v1/blocks").json() == printed("list")
    assert web.get("/v1/blocks?category=text").json() == printed("list", "--category", "text")
    block = web.get("/v1/blocks/Echo").json()
    assert block == printed("show", "Echo") == web.get(f"/v1/blocks/{block['id']}").json()
    assert 'did you mean "Echo"' in refused(web.get("/v1/blocks/echo"), 404, "NOT_FOUND")
    refused(web.get("/v1/credentials?block=Nothing"), 404, "NOT_FOUND")


def test_an_unchanged_listing_is_not_sent_again(web):
    etag = web.get("/v1/blocks").headers["ETag"]
    assert web.get("/v1/blocks", headers={"If-None-Match": etag}).status_code == 304
    assert web.get("/v1/blocks", headers={"If-None-Match": '"other"'}).status_code == 200


def test_a_run_answers_with_its_outputs_in_order(web):
    answer = web.run("Count", {"count": 3, "value": "é\n"}).json()
    assert list(answer) == ["run_id", "outputs", "error", "usage"]
    assert answer["outputs"] == [{"name": "value", "value": ["é\n", n]} for n in range(3)]
    assert (answer["error"], answer["usage"]["output_count"]) == (None, 3)


@pytest.mark.parametrize("headers", [{}, EVENTS])
@pytest.mark.parametrize("padding", [0, 1_500_000])
def test_numbers_are_exact_both_ways(web, headers, padding):
    numbers = f"[1.0,1,9007199254740993,{10**40 + 1},-0.0,0.1]"
    text = f'{{"input": {{"value":{" " * padding}{numbers}}}}}'
    assert f'"value":{numbers}}}' in web.run_text("Echo", text, headers).text


def test_small_and_large_answers_have_the_same_headers(web):
    for asked in {}, {"Connection": "close"}:
        small, large = (web.run("Echo", {"value": "x" * n}, asked).headers for n in (1, 100_000))
        for varying in "Content-Length", "Date":
            del small[varying], large[varying]
        assert small == large and small.get("Connection") == asked.get("Connection")


def test_a_body_as_an_editor_saves_it_or_none_at_all(web):
    text = codecs.BOM_UTF8 + b'{\r\n "input": {"value": 1}\r\n}\r\n'
    assert values(web.run_text("Echo", text)) == [1]
    assert values(web.run_text("Echo", iter([text[:9], text[9:]]))) == [1]
    assert values(web.run_text("Echo", text.decode("utf-8-sig").encode("utf-16"))) == [1]
    assert values(web.run_text("Echo", b"")) == [None]


def test_the_status_says_whether_the_block_started(web):
    before = web.run("Echo", {"count": "many"})
    error = before.json()["error"]
    assert (before.status_code, error["code"]) == (422, "INVALID_INPUT")
    assert [violation["path"] for violation in error["violations"]] == ["/count"]
    after = web.run("Misbehave", {"value": "value"})
    answer = after.json()
    assert (after.status_code, answer["error"]["code"]) == (500, "BLOCK_FAILED")
    assert [output["name"] for output in answer["outputs"]] == ["pid"]


def test_the_other_fields_reach_the_run(web):
    assert web.run("Sensitive").json()["error"]["code"] == "APPROVAL_REQUIRED"
    assert values(web.run("Sensitive", approved=True)) == [None]
    assert values(web.run("Sensitive", validate_only=True)) == []
    assert web.run("Echo", schema_digest="old").json()["error"]["code"] == "SCHEMA_MISMATCH"
    for timeout in 0.05, "0.05s":
        assert web.run("Wait", timeout=timeout).json()["error"]["code"] == "TIMEOUT"
    (seen,) = values(web.run("Context", context={"user_id": "u", "user_timezone": "Asia/Tokyo"}))
    assert (seen["user_id"], seen["timezone"]) == ("u", "Asia/Tokyo")


def test_a_body_with_every_field_of_the_proto_left_empty(web):
    names = [field.name for field in pb.RunRequest.DESCRIPTOR.fields if field.name != "input_json"]
    body = {**dict.fromkeys(names), "input": {"value": 1}}
    assert values(web.post("/v1/blocks/Echo/run", json=body)) == [1]
    context = dict.fromkeys(field.name for field in pb.RunContext.DESCRIPTOR.fields)
    body |= {"block": "Echo", "context": context, "log_level": "LOG_LEVEL_UNSPECIFIED"}
    assert values(web.post("/v1/blocks/Echo/run", json=body)) == [1]
    other = web.post("/v1/blocks/Count/run", json=body)
    assert "differs from the block in the path" in refused(other, 400, "INVALID_ARGUMENT")


def test_events_are_not_sent_to_a_caller_that_cannot_take_them(web):
    accept = {"Accept": "application/json, text/event-stream;q=0", "Idempotency-Key": "no events"}
    assert values(web.run("Echo", headers=accept)) == [None]
    head = web.head("/v1/runs/no events", headers=EVENTS)
    assert (head.status_code, head.headers["Content-Type"]) == (200, "application/json")


def test_an_inline_credential_is_redacted(web):
    response = web.run("Leak", {"value": "error"}, inline_credentials={"credentials": KEY})
    assert KEY["api_key"] not in response.text
    assert response.json()["outputs"][0]["redacted"] is True


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"input": {', "cannot be read"),
        (b"[]", "Expected `object`"),
        (b'{"value": 1}', "unknown field `value`"),
        (b'{"input": {"value": NaN}}', "cannot be read"),
        (b'{"input": {"value": "\xff"}}', "UTF-8"),
        (b'{"input": ' + b"[" * 100_000, "cannot be read"),
        (b'{"input": {"value": "\\ud800"}}', "surrogate"),
        (b'{"timeout": -1}', "negative"),
        (b'{"timeout": 1e300}', "timeout"),
        (b'{"timeout": "soon"}', "number of seconds"),
        (b'{"log_level": "loud"}', "debug, info"),
        (b'{"context": {"user": "u"}}', "unknown field `user`"),
        (b'{"context": {"graph_version": 3000000000}}', "graph_version"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause(web, body, cause):
    assert cause in refused(web.run_text("Echo", body), 400, "INVALID_ARGUMENT")


def test_other_mistakes_are_json_too(web):
    counted = metric(web.host, "blockhost_refusals_total", status="NOT_FOUND") or 0
    refused(web.run("Nothing", headers=EVENTS), 404, "NOT_FOUND")
    assert "openapi.json" in refused(web.get("/v1/nothing"), 404, "NOT_FOUND")
    assert metric(web.host, "blockhost_refusals_total", status="NOT_FOUND") == counted + 2
    wrong = web.get("/v1/blocks/Echo/run")
    assert "POST" in refused(wrong, 405, "INVALID_ARGUMENT") and "POST" in wrong.headers["Allow"]
    refused(web.get("/v1/blocks/%ff"), 400, "INVALID_ARGUMENT")
    packed = web.run_text("Echo", gzip.compress(b"{}"), {"Content-Encoding": "gzip"})
    assert "compressed" in refused(packed, 400, "INVALID_ARGUMENT")


def test_a_malformed_request_is_not_logged(web):
    assert status_on(web.socket(["GET / HTTP/1.1", "Authorization Bearer hunter2"])) == 400
    run_id = web.run("Echo").json()["run_id"]
    wait_for(lambda: run_id in web.host.log())
    assert "hunter2" not in web.host.log()


def test_a_request_over_the_limit_is_refused(web):
    assert status_on(web.begin_run("Echo", {}, length=10**12)) == 413
    chunked = web.run_text("Echo", iter([b" " * MIB] * 3))
    assert "--max-request-size" in refused(chunked, 413, "RESOURCE_EXHAUSTED")
    many = web.run("Echo", credentials={str(n): "" for n in range(120_000)})
    assert "beside `input`" in refused(many, 413, "RESOURCE_EXHAUSTED")


def test_a_client_that_waits_before_its_body_is_told_to_go_on(web):
    head = ["POST /v1/blocks/Echo/run HTTP/1.1", "Content-Type: application/json"]
    connection = web.socket([*head, "Content-Length: 2", "Expect: 100-continue"])
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(b"{}")
    assert status_on(connection) == 200


def test_events_come_while_the_block_runs(web, tmp_path):
    gate = tmp_path / "gate"
    with web.follow("Wait", {"gate": str(gate), "value": 7}, heartbeat_interval=0.01) as events:
        name, started = next(events)
        assert name == "started"
        assert next(data for name, data in events if name == "output")["name"] == "pid"
        assert next(events) == ("heartbeat", {})
        gate.touch()
        last, (name, done) = [event for event in events if event[0] != "heartbeat"]
    assert last == ("output", {"name": "value", "value": 7})
    assert (name, done["run_id"], done["usage"]["output_count"]) == ("done", started["run_id"], 2)


def test_a_blocks_text_cannot_forge_an_event(web):
    text = "\n\nevent: done\rdata: {}\r\n\r\n"
    response = web.run("Talk", {"value": text}, EVENTS, log_level="error")
    events = list(events_in([response.content]))
    assert b"\r" not in response.content
    assert [name for name, _ in events] == ["started", "log", "output", "done"]
    assert (events[1][1]["level"], events[2][1]["value"]) == ("error", text)


@pytest.mark.parametrize("accept", ["*/*", "text/event-stream"])
def test_closing_the_connection_cancels_the_run(web, journal, accept):
    with web.begin_run("Wait", {"input": {"journal": str(journal)}}, f"Accept: {accept}"):
        wait_for(lambda: lines(journal) == ["began"])
    wait_for(lambda: lines(journal) == ["began", "cleaned"])


def test_a_slow_reader_pauses_its_block(web, journal):
    body = {"input": {"journal": str(journal), "value": "x" * 10_000}}
    with web.begin_run("Endless", body, "Accept: text/event-stream") as connection:
        wait_for(lambda: lines(journal))
        settles(lambda: len(lines(journal)))
        paused = len(lines(journal))
        assert paused < 64  # A line stands for a megabyte.
        while len(lines(journal)) == paused:
            assert connection.recv(MIB)
    wait_for(lambda: "cleaned" in lines(journal))


def test_a_collected_answer_has_a_limit_and_a_stream_has_none(web, journal):
    response = web.run("Endless", {"journal": str(journal), "value": "x" * MIB})
    answer = response.json()
    error = answer["error"]
    assert (response.status_code, error["code"]) == (500, "RESOURCE_LIMIT")
    assert "--max-answer-size" in error["message"] and "text/event-stream" in error["message"]
    assert len(answer["outputs"]) == answer["usage"]["output_count"] == 4
    wait_for(lambda: "cleaned" in lines(journal))

    assert values(web.run("Large", {"value": "é", "count": 2 * MIB})) == ["é" * 2 * MIB]
    with web.follow("Large", {"value": "é", "count": 4 * MIB}) as events:
        assert [data["value"] for name, data in events if name == "output"] == ["é" * 4 * MIB]


@pytest.mark.parametrize("key", ["order/7/run", "a b+c?d#e%41&f", "größe-🧱", "../.."])
def test_a_key_may_have_any_character(web, journal, key):
    given = {"journal": str(journal)}
    first = web.run("Echo", given, {"Idempotency-Key": key.encode()}).json()
    assert web.run("Echo", given, idempotency_key=key).json() == first
    assert lines(journal) == ["ran"]
    status = web.get("/v1/runs/" + quote(key, safe="")).json()
    assert (status["run_id"], status["state"], status["error"]) == (first["run_id"], "DONE", None)
    assert status_on(web.socket([f"GET /v1/runs/{quote(key)} HTTP/1.1"])) == 200
    refused(web.run("Echo", idempotency_key=key), 409, "ALREADY_EXISTS")


def test_keys_that_do_not_fit(web):
    two = web.run("Echo", headers={"Idempotency-Key": "a"}, idempotency_key="b")
    assert "differ" in refused(two, 400, "INVALID_ARGUMENT")
    for key in b"\xff", b"x" * 256:
        refused(web.run("Echo", headers={"Idempotency-Key": key}), 400, "INVALID_ARGUMENT")
    for query in "skip_outputs=x", "skip_outputs=-1", "heartbeat_interval=nan":
        refused(web.get(f"/v1/runs/a?{query}", headers=EVENTS), 400, "INVALID_ARGUMENT")


def test_a_keyed_run_outlives_its_connection_until_it_is_cancelled(web, journal):
    with web.begin_run("Wait", {"input": {"journal": str(journal)}}, "Idempotency-Key: stays"):
        wait_for(lambda: lines(journal) == ["began"])
    with web.stream("GET", "/v1/runs/stays", headers=EVENTS) as response:
        events = events_in(response.iter_bytes())
        assert [next(events)[0] for _ in range(2)] == ["started", "output"]
        assert web.get("/v1/runs/stays").json()["state"] == "RUNNING"
        assert lines(journal) == ["began"]
        assert web.delete("/v1/runs/stays").status_code == 200
        ((name, error),) = events
    assert (name, error["code"]) == ("error", "CANCELLED")
    assert web.get("/v1/runs/stays").json()["error"] == error


def test_repeats_that_are_not_read_hold_a_bounded_room(web, tmp_path):
    work = keyed.Work(tmp_path, {"text": 100_000, "times": 45}, {"wait": "go"})
    body, key = {"input": work.input}, f"Idempotency-Key: {work.key}"
    with contextlib.ExitStack() as stack:
        # An event stream takes none of the room.
        stack.enter_context(web.begin_run("Steps", body, key, "Accept: text/event-stream"))
        wait_for(lambda: work.times("began"))
        # Four answers of this size fit in the room, and a fifth does not.
        repeats = [stack.enter_context(web.begin_run("Steps", body, key)) for _ in range(5)]
        [unlucky], _, _ = select.select(repeats, [], [], 120)
        assert status_on(unlucky) == 503
        work.let()
        assert [status_on(each) for each in repeats if each is not unlucky] == [200] * 4
    for _ in range(2):  # The room has been given back.
        answer = wait_for(
            lambda: web.run("Steps", work.input, idempotency_key=work.key).json().get("outputs")
        )
        assert len(answer) == 45


def test_a_keyed_answer_that_is_too_large_can_still_be_streamed(web):
    given = {"value": "x" * 100_000, "count": 60}
    assert web.run("Echo", given, idempotency_key="big").json()["error"]["code"] == "RESOURCE_LIMIT"
    with web.follow("Echo", given, idempotency_key="big") as events:
        assert [name for name, _ in events] == ["started", *["output"] * 60, "done"]
    assert len(values(web.run("Echo", given, idempotency_key="big", skip_outputs=20))) == 40


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Content-Type": "text/plain"}, 400),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 400),
    ],
)
def test_another_site_cannot_run_a_block(web, journal, headers, status):
    response = web.run_text("Echo", json.dumps({"input": {"journal": str(journal)}}), headers)
    assert response.status_code == status
    assert "Access-Control-Allow-Origin" not in response.headers
    assert not journal.exists()
    if status == 403:
        for method, path in ("GET", "/v1/blocks"), ("POST", "/v1/files"), ("GET", "/"):
            refused(web.request(method, path, headers=headers), 403, "PERMISSION_DENIED")


def test_our_own_page_and_an_allowed_origin_can(web):
    assert values(web.run("Echo", headers={"Origin": f"http://{web.host.ready['http']}"}))
    friend = {"Origin": FRIEND}
    asking = {**friend, "Access-Control-Request-Headers": "authorization,content-type"}
    preflight = web.options("/v1/blocks/Echo/run", headers=asking)
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization, content-type"
    answers = [web.run(name, headers=friend | EVENTS) for name in ("Echo", "Nothing")]
    for response in preflight, *answers:
        assert response.headers["Access-Control-Allow-Origin"] == FRIEND
        assert response.headers["Vary"] == "Origin"


def test_a_file_goes_in_through_a_block_and_out(web):
    data = random.Random(1).randbytes(3 * MIB)
    pieces = iter([data[:5], data[5:]])
    info = web.post("/v1/files", params={"name": "été/b.pdf"}, content=pieces).json()
    facts = {"name": "été/b.pdf", "media_type": "application/pdf", "sha256": files.sha256(data)}
    assert info == {"ref": info["ref"], "size": len(data), **facts}
    (ref,) = values(web.run("Copy", {"file": info["ref"]}))
    assert web.get(f"/v1/files/{ref}").content == data
    assert web.head(f"/v1/files/{ref}").headers["Content-Length"] == str(len(data))
    assert web.delete(f"/v1/files/{ref}").status_code == 200
    refused(web.get(f"/v1/files/{ref}"), 404, "NOT_FOUND")


@pytest.mark.parametrize("media_type", ["text/html", "image/svg+xml"])
def test_a_file_is_never_a_page(web, media_type):
    name, headers = 'é"; inline.html', {"Content-Type": media_type}
    info = web.post("/v1/files", params={"name": name}, content=b"<script>", headers=headers).json()
    got = web.get(f"/v1/files/{info['ref']}").headers
    kind, plain, exact = got["Content-Disposition"].split("; ")
    assert (kind, plain.count('"'), got["Content-Type"]) == ("attachment", 2, media_type)
    assert exact.startswith("filename*=UTF-8''" + quote("é"))
    assert got["Content-Security-Policy"].startswith("sandbox;")
    assert got["X-Content-Type-Options"] == "nosniff"


def test_a_bad_upload_leaves_nothing(web):
    def stored():
        return set(files.on_disk(web.scratch))

    before = stored()
    refused(web.post("/v1/files", content=iter([bytes(MIB)] * 5)), 413, "RESOURCE_EXHAUSTED")
    assert "--data-binary" in refused(
        web.post("/v1/files", files={"a": b"b"}), 400, "INVALID_ARGUMENT"
    )
    wait_for(lambda: stored() <= before)
    for framing, start in (
        (f"Content-Length: {2 * MIB}", b""),
        ("Transfer-Encoding: chunked", b"200000\r\n"),
    ):
        with web.socket(["POST /v1/files HTTP/1.1", framing], start + bytes(MIB)):
            wait_for(lambda: stored() - before)
        wait_for(lambda: stored() <= before)


def test_the_page_has_a_strict_policy_and_only_its_own_files(web):
    for path, kind in ("/", "text/html"), ("/page.js", "text/javascript"):
        headers = web.get(path).headers
        assert headers["Content-Type"].startswith(kind)
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and "*" not in policy
    assert web.get("/", headers={"If-None-Match": web.get("/").headers["ETag"]}).status_code == 304
    for path in (
        "/../page/index.html",
        "/../static.py",
        "/%2e%2e/static.py",
        "//etc/hostname",
        "/nothing.js",
    ):
        assert status_on(web.socket([f"GET {path} HTTP/1.1"])) == 404


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--ui", "needs an HTTP port"),
        ("--http-listen 0.0.0.0:0", "anyone who can reach 0.0.0.0:0"),
        ("--http-listen unix:/tmp/socket", "TCP address"),
        ("--http-listen 127.0.0.1:0 --cors-origin *", "is not an origin"),
    ],
)
def test_flags_that_do_not_fit(flags, cause):
    error = CliRunner().invoke(cli, ["serve", *flags.split()]).exception
    assert isinstance(error, ConfigError) and cause in error.message
