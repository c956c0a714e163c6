"""Stands in for the token review of a Kubernetes cluster, on loopback."""

import base64
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Cluster(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.accounts = {}
        self.reviewed = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def issue(self, name):
        """Returns the token of a service account in "apps", which ends the earlier tokens."""
        user = {"username": f"system:serviceaccount:apps:{name}", "uid": str(uuid.uuid4())}
        account = {"namespace": "apps", "serviceaccount": {"name": name, "uid": user["uid"]}}
        now = int(time.time())
        claims = {"sub": user["username"], "iat": now, "exp": now + 3600, "kubernetes.io": account}
        parts = [json.dumps({"alg": "RS256"}), json.dumps(claims), "no signature"]
        token = ".".join(base64.urlsafe_b64encode(p.encode()).decode().rstrip("=") for p in parts)
        self.accounts = {token: user}
        return token


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/apis/authentication.k8s.io/v1/tokenreviews"
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.reviewed.append(token := review["spec"]["token"])
        user = self.server.accounts.get(token)
        data = json.dumps(review | {"status": {"authenticated": bool(user), "user": user or {}}})
        self.send_response(201)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data.encode())

    def log_message(self, *_):
        pass
