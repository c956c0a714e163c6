"""A raw client for the Session call. It gives no credit and sends no command by itself."""

import queue
from collections import defaultdict

import grpc

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.host import Result, request

_STATUS_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


def start(id, block, data=None, traceparent="", **fields):
    return pb.SessionCommand(id=id, start=request(block, data, **fields), traceparent=traceparent)


def cancel(id):
    return pb.SessionCommand(id=id, cancel=True)


def credit(id, size):
    return pb.SessionCommand(id=id, credit=size)


def is_final(frame):
    return frame.WhichOneof("kind") in ("done", "error")


class Session:
    """Reads only when a method needs a response, and keeps what arrives by id."""

    def __init__(self, channel, metadata=None):
        self._outgoing = queue.SimpleQueue()
        method = channel.stream_stream(
            "/blockhost.v1.BlockService/Session",
            response_deserializer=pb.SessionResponse.FromString,
        )
        self.call = method(iter(self._outgoing.get, None), timeout=60, metadata=metadata)
        self.frames, self.refusals = defaultdict(list), defaultdict(list)
        self.closing = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call.cancel()
        self.half_close()

    def send(self, *commands):
        self.send_bytes(pb.SessionRequest(commands=commands).SerializeToString())

    def send_bytes(self, data):
        self._outgoing.put(data)

    def half_close(self):
        self._outgoing.put(None)

    def read(self):
        """The next response, or None once the call has ended with OK."""
        response = next(self.call, None)
        if response is not None:
            assert response.closing or not self.closing
            self.closing = response.closing
            for event in response.events:
                if event.HasField("refusal"):
                    self.refusals[event.id].append(event.refusal)
                else:
                    assert event.frames
                    self.frames[event.id] += event.frames
        return response

    def read_until(self, condition):
        while not condition():
            assert self.read() is not None, "the session ended"

    def read_to_end(self):
        while self.read() is not None:
            pass

    def wait_for_output(self, id):
        self.read_until(lambda: any(frame.HasField("output") for frame in self.frames[id]))

    def result(self, id):
        """Waits for the id's final frame. The id can then be used again."""
        frames = self.frames[id]
        self.read_until(lambda: (frames and is_final(frames[-1])) or self.refusals.get(id))
        assert not self.refusals.get(id), self.refusals[id]
        return Result.of(self.frames.pop(id))

    def refusal(self, id):
        """Waits for a refusal, and returns the name of its status and its message."""
        self.read_until(lambda: self.refusals[id])
        refusal = self.refusals[id].pop(0)
        return _STATUS_NAMES[refusal.status], refusal.message

    def run(self, id, block, data=None, **fields):
        self.send(start(id, block, data, **fields))
        return self.result(id)
