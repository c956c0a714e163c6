import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.files import serving


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits += 1
        last = self.path.partition("?")[0].rpartition("/")[2]
        if last == "silent":
            self.rfile.read(1)  # This returns when the host hangs up.
            self.server.hang_ups += 1
            return
        if last == "garbled":
            self.wfile.write(b"this is not HTTP\r\n\r\n")
            return
        self.send_response(int(last) if last.isdigit() else 200)
        self.send_header("Content-Type", "application/pdf")
        self.send_header("Retry-After", "3600")
        self.end_headers()
        self.wfile.write(b"%PDF" * (2_100_000 if last == "huge" else 400_000))

    def log_message(self, *_):
        pass


def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.visits = server.hang_ups = 0
        server.address = f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


allowed_site = pytest.fixture(site, scope="session", name="allowed_site")
other_site = pytest.fixture(site, name="other_site")


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("with space")


@pytest.fixture(scope="module")
def host(tmp_path_factory, root, allowed_site):
    flags = ["--max-file-size=8MB", "--file-root", root, "--allow-host", allowed_site.address]
    with serving(tmp_path_factory.mktemp("scratch"), *flags) as started:
        yield started


@pytest.fixture
def client(host):
    return host.client
