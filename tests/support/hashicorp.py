"""A real HashiCorp Vault on loopback, with TLS, and storage that outlasts a restart."""

import contextlib
import http.client
import json
import signal
import ssl
import subprocess
from pathlib import Path

import psutil

from tests.support.certificates import write_certificate
from tests.support.host import wait_for

TOOLS = Path(__file__).parents[2] / ".tools/vault/bin"


class HashiCorpVault:
    def __init__(self, folder):
        self.folder = folder
        self.ca_file = folder / "ca.pem"
        write_certificate(folder, "server", write_certificate(folder, "ca"))
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(self.ca_file)
        self.port, self.root_token = 0, ""

    def __enter__(self):
        try:
            self._launch()
            keys = self.call("PUT", "sys/init", secret_shares=1, secret_threshold=1)
            self._unseal_key, self.root_token = keys["keys"][0], keys["root_token"]
            self.unseal()
            self.mount("secret")
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def address(self):
        return f"https://127.0.0.1:{self.port}"

    def request(self, method, path, token=None, **body):
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self._tls)
        with contextlib.closing(connection):
            headers = {"X-Vault-Token": token or self.root_token}
            connection.request(method, f"/v1/{path}", json.dumps(body) if body else None, headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "{}")

    def call(self, method, path, token=None, **body):
        status, reply = self.request(method, path, token, **body)
        assert status < 300, reply
        return reply

    def mount(self, name):
        self.call("POST", f"sys/mounts/{name}", type="kv", options={"version": "2"})
        wait_for(lambda: self.request("GET", f"{name}/config")[0] == 200, what="the mount")

    def put(self, path, data):
        self.call("PUT", f"secret/data/{path}", data=data)

    def get(self, path):
        status, reply = self.request("GET", f"secret/data/{path}")
        return reply["data"]["data"] if status == 200 else None

    def new_token(self, policy, **settings):
        reply = self.call("POST", "auth/token/create", policies=[policy], **settings)
        return reply["auth"]["client_token"]

    def seal(self):
        self.call("PUT", "sys/seal")

    def unseal(self):
        self.call("PUT", "sys/unseal", key=self._unseal_key)
        wait_for(lambda: self.request("GET", "sys/health")[0] == 200, what="the unsealing")

    @contextlib.contextmanager
    def frozen(self):
        """The server accepts connections, and answers nothing."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            process = psutil.Process(self._process.pid)
            wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def start_again(self):
        self._launch()
        self.unseal()

    def _launch(self):
        listener = {
            "address": f"127.0.0.1:{self.port}",
            "tls_cert_file": str(self.folder / "server.pem"),
            "tls_key_file": str(self.folder / "server.key"),
        }
        settings = {
            "storage": {"file": {"path": str(self.folder / "data")}},
            "listener": {"tcp": listener},
            "api_addr": "https://127.0.0.1",
            "disable_mlock": True,
            "disable_clustering": True,
        }
        (self.folder / "server.json").write_text(json.dumps(settings))
        log = self.folder / "server.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                [TOOLS / "vault", "server", "-config", self.folder / "server.json"],
                env={"HOME": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def has_started():
            assert self._process.poll() is None, log.read_text()
            return "server started" in log.read_text()

        wait_for(has_started, seconds=120, what="the server to start")
        sockets = psutil.Process(self._process.pid).net_connections()
        (self.port,) = [each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN]
