"""A gRPC server that follows a script, for what a true host never sends."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.json_format import ParseDict

from blockhost.v1 import blockhost_pb2 as pb
from blockhost.v1 import blockhost_pb2_grpc as pb_grpc

# Field 99, holding a message, as a later host's new kind would.
UNKNOWN_KIND = b"\x9a\x06\x02\x08\x01"


def frame(description):
    if description == "unknown":
        return pb.Frame.FromString(UNKNOWN_KIND)
    return ParseDict(description, pb.Frame())


class ScriptedHost(pb_grpc.BlockServiceServicer):
    """Answers each call with the script's next step, and keeps the requests."""

    def __init__(self):
        self.play([])
        self._server = grpc.server(ThreadPoolExecutor(2))
        pb_grpc.add_BlockServiceServicer_to_server(self, self._server)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def stop(self):
        self._server.stop(None).wait()

    def play(self, script):
        self._steps = iter(script)
        self.requests = []

    def ListBlocks(self, request, context):
        step = self._take(request)
        _end(step, context)
        return pb.ListBlocksResponse(blocks=step.get("blocks"))

    def Run(self, request, context):
        step = self._take(request)
        for description in step.get("frames", []):
            yield pb.RunResponse(frames=[frame(description)])
        _end(step, context)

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

    def _take(self, request):
        self.requests.append(request)
        return next(self._steps, {"status": "FAILED_PRECONDITION"})


def _end(step, context):
    if step.get("refused"):
        context.set_trailing_metadata([("blockhost-accepted", "false")])
    if "status" in step:
        context.abort(grpc.StatusCode[step["status"]], "as scripted")
