"""What a page on another origin can make a visitor's browser do to a host that needs no token."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.page.kit import IN_BROWSER, PATIENCE_MS
from tests.support.host import Host

pytestmark = IN_BROWSER

# A text/plain form sends `name=value`, so the body is split at an equals sign inside a string.
FORM = """([url, body]) => {
    const form = Object.assign(document.createElement("form"), {
        method: "post", action: url, enctype: "text/plain",
    });
    const [name, value] = body.split(/=(?=[^=]*$)/);
    form.append(Object.assign(document.createElement("input"), {name, value}));
    document.body.append(form);
    form.submit();
}"""
# The browser drops the content type from such a request.
NO_CORS = """([url, body]) => void fetch(url, {
    method: "POST", mode: "no-cors", body, headers: {"Content-Type": "application/json"},
})"""
JSON_FETCH = """([url, body]) => fetch(url, {
    method: "POST", body, headers: {"Content-Type": "application/json", "Idempotency-Key": "k"},
}).then(answer => answer.json(), error => error.name)"""

without_preflight = pytest.mark.parametrize("script", [FORM, NO_CORS], ids=["form", "no-cors"])


class EmptyPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        if self.path == "/anonymous":
            # The page's origin is then "null".
            self.send_header("Content-Security-Policy", "sandbox allow-scripts allow-forms")
        self.end_headers()
        self.wfile.write(b"<!doctype html><body>")

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyPage) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def stranger():
    with site() as origin:
        yield origin


@pytest.fixture(scope="module")
def allowed():
    with site() as origin:
        yield origin


@pytest.fixture(scope="module")
def api(allowed):
    flags = ["--http-listen=127.0.0.1:0", f"--cors-origin={allowed}", "--workers=1"]
    with Host(Path(__file__).parent / "blocks", *flags) as host:
        yield f"http://{host.ready['http']}/v1"


@pytest.fixture(scope="module")
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


@pytest.fixture
def call(api, tmp_path):
    """The URL and body of a run that would leave the file `ended` in `tmp_path`."""
    (tmp_path / "go").touch()
    body = {"input": {"folder": str(tmp_path)}, "context": {"user_id": "a=b"}}
    return [f"{api}/blocks/WaitBlock/run", json.dumps(body)]


def status_of(page, script, url, body):
    """Returns the status that the host sent, which the page itself is not allowed to read."""
    with page.expect_response(url) as answer:
        page.evaluate(script, [url, body])
    if script == FORM:
        page.wait_for_url(url)
    return answer.value.status


@without_preflight
@pytest.mark.parametrize("path", ["/", "/anonymous"])
def test_a_stranger_can_neither_run_a_block_nor_store_a_file(
    page, stranger, api, call, script, path, tmp_path
):
    for url, body in (call, [f"{api}/files?name=a.txt", "a=b"]):
        page.goto(stranger + path)
        assert status_of(page, script, url, body) == 403
    assert not (tmp_path / "ended").exists()


def test_only_an_allowed_origin_can_send_json(page, stranger, allowed, call, tmp_path):
    page.goto(stranger)
    assert page.evaluate(JSON_FETCH, call) == "TypeError"
    assert not (tmp_path / "ended").exists()

    page.goto(allowed)
    answer = page.evaluate(JSON_FETCH, call)
    assert [output["value"] for output in answer["outputs"]] == ["first", "second"]
    assert (tmp_path / "ended").exists()


@without_preflight
def test_an_allowed_origin_still_needs_the_json_type(page, allowed, call, script, tmp_path):
    page.goto(allowed)
    assert status_of(page, script, *call) == 400
    assert not (tmp_path / "ended").exists()
