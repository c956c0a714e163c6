"""A gRPC client with just enough HTTP/2 for the soak.

gRPC's own Python client needs nearly as much CPU for a tiny call as the whole host does. This one
needs a small part of that, because it parses no headers and joins its writes.
"""

import asyncio
import struct
from collections.abc import Callable
from dataclasses import dataclass, field

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_HEADER_TABLE_SIZE, _INITIAL_WINDOW_SIZE = 1, 4
_CANCEL = 8
_FIRST_WINDOW, _FRAME_BYTES, _OUR_WINDOW = 65_535, 16_384, 2**30
# A frame's length and type share the first number. Its flags and its stream follow.
_FRAME = struct.Struct(">IBI")
_SETTING = struct.Struct(">HI")
_MESSAGE = struct.Struct(">BI")
# With a header table of no size, the server has to spell this trailer out every time.
_STATUS_OK = b"\x0bgrpc-status\x010"


@dataclass(slots=True)
class Call:
    id: int
    on_message: Callable[[bytes], None]
    status: asyncio.Future
    """Becomes "OK", "CANCELLED", or a description of another ending."""
    unsent: memoryview
    window: int
    stays_open: bool
    received: bytearray = field(default_factory=bytearray)


class Connection(asyncio.Protocol):
    def __init__(self):
        self._loop = asyncio.get_running_loop()
        self._calls, self._sending = {}, {}
        self._next_id = 1
        self._window = self._first_window = _FIRST_WINDOW
        self._incoming, self._outgoing = b"", []
        self._unacknowledged = 0

    def connection_made(self, transport):
        self._transport = transport
        transport.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        settings = [(_HEADER_TABLE_SIZE, 0), (_INITIAL_WINDOW_SIZE, _OUR_WINDOW)]
        self._send(_SETTINGS, 0, 0, b"".join(_SETTING.pack(*pair) for pair in settings))
        self._send(_WINDOW_UPDATE, 0, 0, _OUR_WINDOW.to_bytes(4))

    def connection_lost(self, error):
        for call in list(self._calls.values()):
            self._end(call, "a lost connection")

    def start(self, method, request, on_message):
        """Begins a call. Without a request, it stays open for `write`."""
        unsent = memoryview(b"" if request is None else _framed(request))
        status = self._loop.create_future()
        call = Call(self._next_id, on_message, status, unsent, self._first_window, request is None)
        self._next_id += 2
        self._calls[call.id] = self._sending[call.id] = call
        self._send(_HEADERS, _END_HEADERS, call.id, _HEADER_BLOCKS[method])
        self._send_requests()
        if self._transport.is_closing():
            self._end(call, "a lost connection")
        return call

    def write(self, call, request):
        if call.id in self._calls:
            call.unsent = memoryview(bytes(call.unsent) + _framed(request))
            self._sending[call.id] = call
            self._send_requests()

    def cancel(self, call, status="CANCELLED"):
        if call.id in self._calls:
            self._send(_RESET, 0, call.id, _CANCEL.to_bytes(4))
            self._end(call, status)

    def data_received(self, data):
        data, at = self._incoming + data, 0
        while len(data) - at >= _FRAME.size:
            head, flags, stream = _FRAME.unpack_from(data, at)
            if (end := at + _FRAME.size + (head >> 8)) > len(data):
                break
            self._on_frame(head & 0xFF, flags, stream, data[at + _FRAME.size : end])
            at = end
        self._incoming = data[at:]

    def _on_frame(self, kind, flags, stream, payload):
        call = self._calls.get(stream)
        if kind == _DATA:
            self._on_data(call, payload)
        elif kind == _HEADERS and call and flags & _END_STREAM:
            self._end(call, "OK" if _STATUS_OK in payload else f"the trailers {payload}")
        elif kind == _RESET and call:
            self._end(call, f"a reset with code {int.from_bytes(payload)}")
        elif kind == _WINDOW_UPDATE and (call or not stream):
            if call:
                call.window += int.from_bytes(payload)
            else:
                self._window += int.from_bytes(payload)
            self._send_requests()
        elif kind == _PING and not flags & _ACK:
            self._send(_PING, _ACK, 0, payload)
        elif kind == _SETTINGS and not flags & _ACK:
            self._on_settings(dict(_SETTING.iter_unpack(payload)))

    def _on_settings(self, settings):
        change = settings.get(_INITIAL_WINDOW_SIZE, self._first_window) - self._first_window
        self._first_window += change
        for call in self._calls.values():
            call.window += change
        self._send(_SETTINGS, _ACK, 0, b"")
        self._send_requests()

    def _on_data(self, call, payload):
        self._unacknowledged += len(payload)
        if self._unacknowledged > 2**20:
            self._send(_WINDOW_UPDATE, 0, 0, self._unacknowledged.to_bytes(4))
            self._unacknowledged = 0
        if call is None:
            return
        if call.stays_open and payload:  # A long call outlasts its first window.
            self._send(_WINDOW_UPDATE, 0, call.id, len(payload).to_bytes(4))
        call.received += payload
        while len(received := call.received) >= _MESSAGE.size:
            if (end := _MESSAGE.size + _MESSAGE.unpack_from(received)[1]) > len(received):
                break
            call.on_message(bytes(received[_MESSAGE.size : end]))
            del received[:end]

    def _send_requests(self):
        """Sends as much of each request as flow control allows."""
        for call in list(self._sending.values()):
            while (size := min(len(call.unsent), call.window, self._window, _FRAME_BYTES)) > 0:
                piece, call.unsent = call.unsent[:size], call.unsent[size:]
                call.window -= size
                self._window -= size
                flags = 0 if call.unsent or call.stays_open else _END_STREAM
                self._send(_DATA, flags, call.id, piece)
            if not call.unsent:
                del self._sending[call.id]

    def _send(self, kind, flags, stream, payload):
        if not self._outgoing:
            self._loop.call_soon(self._flush)
        self._outgoing += _FRAME.pack(len(payload) << 8 | kind, flags, stream), payload

    def _flush(self):
        if not self._transport.is_closing():
            self._transport.write(b"".join(self._outgoing))
        self._outgoing.clear()

    def _end(self, call, status):
        del self._calls[call.id]
        self._sending.pop(call.id, None)
        if not call.status.done():
            call.status.set_result(status)


def _framed(request):
    body = request.SerializeToString()
    return _MESSAGE.pack(0, len(body)) + body


def _header_block(method):
    """Returns a call's headers in HPACK, as literals that the server need not remember."""
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/blockhost.v1.BlockService/{method}",
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    literals = (f"\0{chr(len(name))}{name}{chr(len(text))}{text}" for name, text in headers.items())
    return "".join(literals).encode()


_HEADER_BLOCKS = {
    method: _header_block(method) for method in ("Run", "RunBatch", "Session", "GetBlock")
}
