"""A gRPC server that follows a script, for what a true host never sends."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.json_format import ParseDict

from blockhost.v1 import blockhost_pb2 as pb
from blockhost.v1 import blockhost_pb2_grpc as pb_grpc

# Field 99, holding a message, as a later host's new kind would.
UNKNOWN_KIND = b"\x9a\x06\x02\x08\x01"
SCRIPTED = "as scripted"
WINDOW = 256 * 1024


def frame(description):
    if description == "unknown":
        return pb.Frame.FromString(UNKNOWN_KIND)
    return ParseDict(description, pb.Frame())


class ScriptedHost(pb_grpc.BlockServiceServicer):
    """Answers each call with the script's next step, and keeps the requests."""

    def __init__(self, ip="127.0.0.1", port=0):
        self.play([])
        self._server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.so_reuseport", 0)])
        pb_grpc.add_BlockServiceServicer_to_server(self, self._server)
        self.port = self._server.add_insecure_port(f"{ip}:{port}")
        self.address = f"{ip}:{self.port}"
        self._server.start()

    def stop(self):
        self._server.stop(None).wait()

    def play(self, script, has_session=True):
        self._steps = iter(script)
        self._has_session = has_session
        self.requests = []
        # For each request, its RPC's name and its fields, as a step's `call` and `received` are.
        self.calls = []
        self.sessions = 0
        # The commands of each message of a session.
        self.messages = []
        # What a client did in a session that no client may do.
        self.faults = []

    def ListBlocks(self, request, context):
        step = self._take(request)
        _end(step, context)
        return pb.ListBlocksResponse(blocks=step.get("blocks"))

    def Run(self, request, context):
        step = self._take(request, dict(context.invocation_metadata()).get("traceparent", ""))
        for description in step.get("frames", []):
            yield pb.RunResponse(frames=[frame(description)])
        _end(step, context)

    def AttachRun(self, request, context):
        step = self._take(request)
        for description in step.get("frames", []):
            yield pb.AttachRunResponse(frames=[frame(description)])
        _end(step, context)

    def GetRun(self, request, context):
        step = self._take(request)
        _end(step, context)
        return pb.GetRunResponse(run=step.get("run"))

    def CancelRun(self, request, context):
        return pb.CancelRunResponse(run=self.GetRun(request, context).run)

    def Session(self, requests, context):
        if not self._has_session:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "Method not found!")
        self.sessions += 1
        yield pb.SessionResponse()
        session = _Session(requests, self.messages, self.faults)
        while command := session.next_start():
            step = self._take(command.start, command.traceparent)
            yield from session.answer(command.id, step)
            if step.get("refused") and not step.get("ends_session"):
                status = grpc.StatusCode[step["status"]].value[0]
                yield session.response(command.id, refusal={"status": status, "message": SCRIPTED})
            elif "status" in step or not _has_final_frame(step):
                _end(step, context)
                return

    def RunBatch(self, request, context):
        step = self._take(request)
        for item in step.get("items", []):
            frames = map(frame, item["frames"])
            yield pb.RunBatchResponse(items=[pb.BatchItem(index=item["index"], frames=frames)])
        _end(step, context)

    def GetBlock(self, request, context):
        step = self._take(request)
        _end(step, context)
        return pb.GetBlockResponse(block=step.get("block"))

    def PutFile(self, requests, context):
        step = self._take(next(requests))
        _end(step, context)
        for _ in requests:
            pass
        return pb.PutFileResponse(file=step.get("file"))

    def GetFile(self, request, context):
        step = self._take(request)
        for index, text in enumerate(step.get("pieces", [])):
            yield pb.GetFileResponse(file=None if index else step["file"], data=text.encode())
        _end(step, context)

    def ListCredentials(self, request, context):
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "no script covers this call")

    def _take(self, request, traceparent=""):
        self.requests.append(request)
        fields = {field.name: getattr(request, field.name) for field in request.DESCRIPTOR.fields}
        name = request.DESCRIPTOR.name.removesuffix("Request")
        self.calls.append({"call": name, "received": fields | {"traceparent": traceparent}})
        return next(self._steps, {"status": "FAILED_PRECONDITION"})


class _Session:
    """Reads a session's commands, and sends frames only as far as their credit goes."""

    def __init__(self, requests, messages, faults):
        self._commands = self._read(requests, messages)
        self._faults = faults
        self._starts = deque()
        self._balances = {}
        self._closing = False

    def next_start(self):
        while not self._starts and self._take_command():
            pass
        return self._starts.popleft() if self._starts else None

    def answer(self, id, step):
        if step.get("closing"):
            self._closing = True
            yield pb.SessionResponse(closing=True)
        if step.get("stray"):
            yield self.response(id + 1000, frames=[{"output": {"name": "stray"}}, {"done": {}}])
            yield self.response(id + 1001, refusal={"status": 3})
        for each in map(frame, step.get("frames", [])):
            while self._balances[id] <= 0:
                if not self._take_command():
                    return
            self._balances[id] -= each.ByteSize()
            yield self.response(id, frames=[each])

    def response(self, id, **fields):
        return pb.SessionResponse(events=[pb.SessionEvent(id=id, **fields)], closing=self._closing)

    @staticmethod
    def _read(requests, messages):
        for request in requests:
            messages.append(list(request.commands))
            yield from request.commands

    def _take_command(self):
        if (command := next(self._commands, None)) is None:
            return False
        if command.HasField("start"):
            if command.id in self._balances:
                self._faults.append(f"the id {command.id} was repeated")
            self._balances[command.id] = WINDOW
            self._starts.append(command)
        elif command.id not in self._balances:
            self._faults.append(f"the id {command.id} was never started")
        elif command.HasField("credit"):
            self._balances[command.id] += command.credit or WINDOW - self._balances[command.id]
            if self._balances[command.id] > WINDOW:
                self._faults.append(f"the id {command.id} got too much credit")
        return True


def _has_final_frame(step):
    kinds = {frame(description).WhichOneof("kind") for description in step.get("frames", [])}
    return bool(kinds & {"done", "error"})


def _end(step, context):
    if step.get("refused"):
        context.set_trailing_metadata([("blockhost-accepted", "false")])
    if "status" in step:
        context.abort(grpc.StatusCode[step["status"]], SCRIPTED)
