"""A pool's surroundings, all on loopback: a DNS server, an HTTP proxy and two replicas."""

import json
import socket
import socketserver
import struct
import threading
from contextlib import ExitStack
from itertools import repeat

from tests.clients.scripted import ScriptedHost
from tests.support.relay import ConnectProxy

NAME = "pool.test"
REPLICAS = ["127.0.0.1", "127.0.0.2"]

_A, _TXT = 1, 16
_RETRY_POLICY = {
    "maxAttempts": 3,
    "initialBackoff": "0.01s",
    "maxBackoff": "0.01s",
    "backoffMultiplier": 1,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
_METHODS = [{"name": [{"service": "blockhost.v1.BlockService"}], "retryPolicy": _RETRY_POLICY}]
_SERVICE_CONFIG = f"grpc_config={json.dumps([{'serviceConfig': {'methodConfig': _METHODS}}])}"


class Network(ExitStack):
    def __init__(self):
        super().__init__()
        self.proxy = self.enter_context(ConnectProxy())
        self._dns = self.enter_context(socketserver.UDPServer(("127.0.0.1", 0), _Resolver))
        self._dns.addresses = []
        threading.Thread(target=self._dns.serve_forever, args=(0.05,), daemon=True).start()
        self.callback(self._dns.shutdown)
        self._replicas = []

    def publish(self, replicas):
        """Gives NAME one address or those of the replicas, and returns a request's key `dns`."""
        self._dns.addresses = REPLICAS if replicas else REPLICAS[:1]
        server = f"127.0.0.1:{self._dns.server_address[1]}"
        return {"server": server, "names": {NAME: self._dns.addresses}}

    def replicas(self):
        """Returns the first replica's address. They share a port, and a run's id is their IP."""
        for ip in REPLICAS[len(self._replicas) :]:
            replica = ScriptedHost(ip, self._replicas[0].port if self._replicas else 0)
            self.callback(replica.stop)
            replica.play(repeat({"frames": [{"started": {"run_id": ip}}, {"done": {}}]}))
            self._replicas.append(replica)
        return self._replicas[0].address


class _Resolver(socketserver.BaseRequestHandler):
    """Answers a query for NAME's addresses or service config, and any other with no record."""

    def handle(self):
        query, server = self.request
        end = query.index(0, 12) + 1
        name, (kind,) = query[12:end].lower(), struct.unpack_from("!H", query, end)
        records = []
        if (name, kind) == (_encoded(NAME), _A):
            records = [socket.inet_aton(ip) for ip in self.server.addresses]
        # gRPC for Node looks for the service config under the name itself.
        elif kind == _TXT and name in (_encoded(f"_grpc_config.{NAME}"), _encoded(NAME)):
            records = [_counted([_SERVICE_CONFIG[:200], _SERVICE_CONFIG[200:]])]
        header = query[:2] + struct.pack("!5H", 0x8580, 1, len(records), 0, 0)
        # Each answer points back at the question's name, and may not be cached.
        answers = [struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(data)) + data for data in records]
        server.sendto(header + query[12 : end + 4] + b"".join(answers), self.client_address)


def _encoded(name):
    return _counted([*name.split("."), ""])


def _counted(texts):
    return b"".join(bytes([len(text)]) + text.encode() for text in texts)
