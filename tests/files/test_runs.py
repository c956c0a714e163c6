"""Files as the inputs and outputs of runs on a host."""

import json
import os
from pathlib import Path

import pytest

from tests.support.files import UNKNOWN, failed, on_disk, read, sha256
from tests.support.host import wait_for

FILE = {"type": "string", "format": "blockhost-file"}


def facts_of(client, source):
    facts = client.run("Inspect", {"file": source}).pins["facts"][0]
    return facts["name"], facts["media_type"], facts["sha256"]


def complaint(client, source):
    error = failed("INVALID_INPUT", client, "Inspect", {"file": source})
    assert ([v.path for v in error.violations], error.block_started) == (["/file"], False)
    return error.violations[0].message


def test_the_schemas_mark_a_file(client):
    block = client.get_block("Nest")
    for schema in map(json.loads, (block.input_schema_json, block.output_schema_json)):
        assert schema["properties"]["cover"]["anyOf"][0] == FILE
        assert schema["properties"]["named"]["additionalProperties"]["items"] == FILE


@pytest.mark.parametrize(
    ("uri", "name", "media_type", "data"),
    [
        ("data:image/png;base64,aGk=", "file.png", "image/png", b"hi"),
        ("data:,a%20b", "file.txt", "text/plain", b"a b"),
        ("data:a/b;q=1;name=x%20y.c;base64,aG\r\nk", "x y.c", "a/b; q=1", b"hi"),
    ],
)
def test_a_data_uri(client, uri, name, media_type, data):
    assert facts_of(client, uri) == (name, media_type, sha256(data))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (UNKNOWN, UNKNOWN),
        ("/etc/passwd", "'/etc/passwd' is not a file; give a reference"),
        ("s3://bucket/key", "is not a file"),
        ("ftp://me:hidden@files.example/a?sig=hidden", "'ftp://****@files.example/a' is not a"),
        ("https://me:hid/den@files.example/a", "cannot fetch 'https://****@files.example/a'"),
        ("", "is not a file"),
        (7, "which is a string"),
        ("data:text/plain", "has the form"),
        ("data:;base64,a$b!", "not valid base64"),
        ("data:nonsense,a", "not a media type"),
    ],
)
def test_anything_else_is_an_invalid_input(client, source, words):
    message = complaint(client, source)
    assert words in message and "hid" not in message


def test_a_url(client, allowed_site):
    site = f"http://{allowed_site.address}"
    whole = sha256(b"%PDF" * 400_000)
    assert facts_of(client, f"{site}/a/my%20report?x=1") == (
        "my report.pdf",
        "application/pdf",
        whole,
    )
    message = complaint(client, f"{site}/404?signature=hidden")
    assert f"{site}/404" in message and "HTTP 404" in message and "hidden" not in message
    assert "hidden" not in complaint(client, f"{site}/garbled?signature=hidden")
    assert not failed("INVALID_INPUT", client, "Inspect", {"file": f"{site}/404"}).retryable
    assert failed("INVALID_INPUT", client, "Inspect", {"file": f"{site}/503"}).retryable
    error = failed("RESOURCE_LIMIT", client, "Inspect", {"file": f"{site}/huge"})
    assert "--max-file-size" in error.message


def test_a_cancel_or_a_timeout_stops_a_fetch_before_the_block_starts(host, allowed_site):
    data, visits = {"file": f"http://{allowed_site.address}/silent"}, allowed_site.visits
    call = host.start("Inspect", data)
    wait_for(lambda: allowed_site.visits > visits)
    call.cancel()
    wait_for(lambda: allowed_site.hang_ups)
    result = host.run("Inspect", data, timeout=0.2)
    assert (result.code, result.error.block_started) == ("TIMEOUT", False)


def test_a_url_passes_the_address_guard(client, other_site):
    assert "--allow-host" in complaint(client, f"http://{other_site.address}/a.pdf")
    assert other_site.visits == 0


def test_a_file_below_a_root(client, root):
    (root / "sub").mkdir()
    (path := root / "sub/a #1.csv").write_bytes(b"a,b")
    (root / "link.csv").symlink_to(path)
    assert facts_of(client, path.as_uri()) == ("a #1.csv", "text/csv", sha256(b"a,b"))
    assert facts_of(client, (root / "link.csv").as_uri())[0] == "link.csv"
    client.run("Inspect", {"file": path.as_uri(), "do": "scribble"})
    assert path.read_bytes() == b"a,b"
    (root / "large").write_bytes(bytes(8_000_001))
    failed("RESOURCE_LIMIT", client, "Inspect", {"file": (root / "large").as_uri()})


def test_nothing_leads_out_of_a_root(client, root):
    (outside := root.with_name(root.name + "-outside")).mkdir()
    (outside / "private").write_text("x")
    (root / "door").symlink_to(outside)
    os.mkfifo(root / "pipe")
    base = root.as_uri()
    for path in (
        "-outside/private",
        "-outside/none",
        "/door/private",
        f"/%2e%2e/{outside.name}/private",
    ):
        assert "--file-root" in complaint(client, base + path)
    assert "not a regular file" in complaint(client, base + "/pipe")
    assert "No such file" in complaint(client, base + "/none")
    assert "has the form" in complaint(client, base + "/a%00")
    assert "has the form" in complaint(client, "file://elsewhere" + str(root))


def test_files_nest_in_both_directions(client):
    one = client.put_file(b"one", name="1.txt")
    pages = [{"scan": one, "extra": "words"}, {"scan": "data:,two", "extra": one}]
    pins = client.run("Nest", {"pages": pages, "named": {"a": [one, "data:,three"]}}).pins
    first, second = pins["pages"][0]
    refs = [first["scan"], second["scan"], second["extra"], *pins["named"][0]["a"]]
    assert [read(client, ref) for ref in refs] == [b"one", b"two", b"one", b"one", b"three"]
    assert (first["extra"], pins["cover"]) == ("words", [None])
    error = failed("INVALID_INPUT", client, "Nest", {"pages": [{"scan": one}, {"scan": UNKNOWN}]})
    assert [violation.path for violation in error.violations] == ["/pages/1/scan"]


def test_a_validator_can_read_the_files(client):
    files = [f"data:,%25PDF{n}" for n in range(20)]
    assert client.run("OnlyPdf", {"files": files}).pins == {"count": [20]}
    error = failed("INVALID_INPUT", client, "OnlyPdf", {"files": [*files, "data:,no"]})
    assert error.message.endswith("not a PDF")


def test_a_block_cannot_change_a_stored_file(client):
    info = client.put_file(b"abc")
    changed = client.run("Inspect", {"file": info, "do": "scribble"}).pins["file"][0]
    assert (read(client, info), read(client, changed)) == (b"abc", b"Xbc")


def test_an_input_that_is_passed_on_outlives_its_original(client):
    info = client.put_file(b"abc")
    passed_on = client.run("Inspect", {"file": info, "do": "pass"}).pins["file"][0]
    client.delete_file(info)
    assert read(client, passed_on) == b"abc"


def test_an_output_is_stored_at_its_yield(client):
    refs = client.run("Make", {"do": "reuse"}).pins["file"]
    assert [read(client, ref) for ref in refs] == [b"one", b"two"]
    with client.stream_file(client.run("Make", {"do": "bytes"}).pins["file"][0]) as file:
        assert (file.info.name, file.info.media_type, *file) == ("made.txt", "text/plain", b"xxx")


@pytest.mark.parametrize(
    ("block", "data", "code", "words"),
    [
        ("Make", {"do": "string"}, "INVALID_OUTPUT", "File.from_path"),
        ("Make", {"do": "vanish"}, "INVALID_OUTPUT", "page.txt"),
        ("Make", {"do": "bytes", "size": 8_000_001}, "RESOURCE_LIMIT", "--max-file-size"),
        ("Undeclared", {}, "INVALID_OUTPUT", "whose Output declares a File"),
    ],
)
def test_a_bad_output(client, block, data, code, words):
    error = failed(code, client, block, data)
    assert words in error.message and not error.outputs


def test_a_block_that_another_executes_can_take_a_reference(client):
    made = client.run("Delegate", {"source": client.put_file(b"abc")}).pins["file"][0]
    assert read(client, made) == b"Xbc"


def test_store_media_file_takes_a_reference(client):
    info = client.put_file(b"hi", media_type="image/png")
    assert client.run("Media", {"source": info}).pins == {"uri": ["data:image/png;base64,aGk="]}
    assert UNKNOWN in failed("BLOCK_FAILED", client, "Media", {"source": UNKNOWN}).message


def test_a_batch(client):
    inputs = [{"file": client.put_file(b"%d" % n), "do": "pass"} for n in range(20)]
    items = sorted(client.batch("Inspect", inputs), key=lambda item: item.index)
    assert [read(client, i.pins["file"][0]) for i in items] == [b"%d" % n for n in range(20)]


def test_the_copy_of_a_run_goes_with_it(host, client):
    path = Path(client.run("Inspect", {"file": "data:,a"}).pins["facts"][0]["path"])
    wait_for(lambda: not path.parent.exists())
    info = client.put_file(b"a", name="doomed")
    assert failed("WORKER_LOST", client, "Inspect", {"file": info, "do": "die"}).outputs
    wait_for(lambda: "doomed" not in on_disk(host.scratch))
