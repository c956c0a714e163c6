"""TCP servers on loopback that pass bytes on, and can fail as a network does."""

import contextlib
import socket
import threading


class Relay:
    """Passes each connection on to `target`, which is an address on 127.0.0.1.

    `cut_after` has, for each of the first connections, the bytes from the target after which the
    relay cuts it.
    """

    def __init__(self, target="", cut_after=()):
        self.target = target
        self.cuts_left = len(cut_after)
        self._limits = list(cut_after)
        self._sockets = set()
        self._lock = threading.Lock()
        self._frozen = self._vanished = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.vanish()
        _hang_up(self._listener)
        self._listener.close()

    def cut(self):
        """Ends the connections that are open."""
        _hang_up(*self._sockets.copy())

    def vanish(self):
        """Ends the connections that are open, and each later one."""
        self._vanished = True
        self.cut()

    def freeze(self):
        """Keeps the connections open, and passes nothing on."""
        self._frozen = True

    def holding(self):
        """Returns a context in which new connections wait."""
        return self._lock

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _port_for(self, near):
        with self._lock:
            return int(self.target.rpartition(":")[2])

    def _serve(self, near):
        self._sockets.add(near)
        with near, contextlib.suppress(OSError):
            if not self._vanished:
                with socket.create_connection(("127.0.0.1", self._port_for(near))) as far:
                    limit = self._limits.pop(0) if self._limits else None
                    upward = threading.Thread(target=self._pass, args=(near, far), daemon=True)
                    upward.start()
                    self._pass(far, near, limit)
                    upward.join()
        self._sockets.discard(near)

    def _pass(self, source, sink, limit=None):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                if not self._frozen:
                    sink.sendall(data[:limit])
                if limit is not None and (limit := limit - len(data)) <= 0:
                    self.cuts_left -= 1
                    break
        _hang_up(source, sink)


class ConnectProxy(Relay):
    """An HTTP proxy for CONNECT. Whatever name it is asked for, it connects to 127.0.0.1."""

    def __init__(self):
        super().__init__()
        self.url = f"http://{self.address}"
        self.tunnels = 0

    def _port_for(self, near):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if not (byte := near.recv(1)):
                raise ConnectionError
            head += byte
        method, target = head.split()[:2]
        if method != b"CONNECT":
            raise ConnectionError
        self.tunnels += 1
        near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return int(target.rpartition(b":")[2])


def _hang_up(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
