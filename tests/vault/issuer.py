"""An OAuth2 issuer on loopback. It rotates refresh tokens, and revokes the grant on reuse."""

import base64
import contextlib
import json
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qsl, unquote_plus

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

CLIENT_ID = "client:one"
CLIENT_SECRET = "client secret+/%é"


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.accepts = {"basic", "post"}
        self.extras = {"expires_in": 3600}
        self.canned = None
        """(status, body, headers) to send instead of doing any work."""
        self.requests = []
        """How each request authenticated: basic, post or public."""
        self.generation = 0
        self.revoked = False
        self.may_answer = threading.Event()
        self.may_answer.set()
        self._lock = threading.Lock()
        self._tls = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    def use_tls(self, path):
        """Serves https with a self-signed certificate, which is written to `path`."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string("CN=test issuer")
        now, day = datetime.now(UTC), timedelta(days=1)
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
            .add_extension(
                x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
            )
            .sign(key, SHA256())
        )
        path.write_bytes(
            certificate.public_bytes(Encoding.PEM)
            + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        )
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(path)
        self.url = self.url.replace("http:", "https:")

    def get_request(self):
        connection, address = super().get_request()
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True)
        return connection, address

    def credential(self, seconds_left=-10, **changes):
        return {
            "access_token": "access-token-0",
            "access_token_expires_at": int(time.time()) + seconds_left,
            "refresh_token": "refresh-token-0",
            "scopes": ["read"],
            "token_url": self.url,
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            **changes,
        }

    def answer(self, authorization, form):
        if authorization:
            pair = base64.b64decode(authorization.removeprefix("Basic ")).decode()
            method, client = "basic", tuple(map(unquote_plus, pair.split(":")))
        else:
            method = "post" if "client_secret" in form else "public"
            client = (form.get("client_id"), form.get("client_secret", CLIENT_SECRET))
        with self._lock:
            reply = self.canned or self._decide(method, client, form)
            self.requests.append(method)
        self.may_answer.wait(60)
        return reply

    def _decide(self, method, client, form):
        if form.get("grant_type") != "refresh_token" or (method == "basic" and len(form) > 2):
            return 400, {"error": "invalid_request"}, {}
        if method not in self.accepts or client != (CLIENT_ID, CLIENT_SECRET):
            return 401, {"error": "invalid_client"}, {}
        if self.revoked or form["refresh_token"] != f"refresh-token-{self.generation}":
            self.revoked = True
            return 400, {"error": "invalid_grant", "error_description": str(form)}, {}
        self.generation += 1
        tokens = {f"{k}_token": f"{k}-token-{self.generation}" for k in ("access", "refresh")}
        return 200, {**tokens, "token_type": "Bearer", **self.extras}, {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        status, body, headers = self.server.answer(self.headers["Authorization"], form)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.suppress(OSError):  # The client may have given up.
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass
