"""The RPCs for files. Their data passes through without being parsed or encoded by protobuf."""

import grpc
from msgspec.structs import asdict

from blockhost.host.files.transfers import Refused
from blockhost.host.host import Host
from blockhost.ipc.frames import varint
from blockhost.model.run import Refusal, RefusalReason
from blockhost.server.grpc.parsing import BadRequest, parse
from blockhost.server.grpc.refusal import Context, refuse
from blockhost.server.grpc.router import caller_of_call
from blockhost.v1 import blockhost_pb2 as pb

# The first byte of a field that has a length.
_PUT_DATA = bytes([pb.PutFileRequest.DATA_FIELD_NUMBER << 3 | 2])
_GET_DATA = bytes([pb.GetFileResponse.DATA_FIELD_NUMBER << 3 | 2])
_MAX_NAMING_REQUEST = 64 * 1024


async def serve(method: str, host: Host, context: Context, max_request_size: int) -> bytes:
    """Serves a call, and returns its last response."""
    try:
        if method == "PutFile":
            return await _put(host, context, max_request_size)
        return await (_get if method == "GetFile" else _delete)(host, context)
    except (Refused, BadRequest) as error:
        refusal = error.refusal
    await refuse(host, refusal, context)


async def _put(host: Host, context: Context, limit: int) -> bytes:
    first = parse(pb.PutFileRequest, await _first_message(context), limit)
    size = first.size if first.HasField("size") else None
    with host.files().upload(first.name, first.media_type, size, caller_of_call(host)) as upload:
        await upload.write(first.data)
        unfinished = first.unfinished
        del first
        while isinstance(message := await context.read(), bytes):
            data, unfinished = _read_piece(message, limit, unfinished)
            await upload.write(data)
        if unfinished:
            raise Refused(RefusalReason.INVALID_ARGUMENT, "the upload ended while `unfinished`")
        # Reading cannot tell a cancelled call from a whole file, but sending metadata can.
        await context.send_initial_metadata(())
        info = await upload.finish()
    return pb.PutFileResponse(file=pb.FileInfo(**asdict(info))).SerializeToString()


def _read_piece(message: bytes, limit: int, unfinished: bool) -> tuple[bytes | memoryview, bool]:
    """Returns `data`, without a copy if it is the only field, and the new `unfinished`."""
    if len(message) <= limit:
        for start in (3, 4, 5):
            if len(message) > start and message[:start] == _PUT_DATA + varint(len(message) - start):
                return memoryview(message)[start:], unfinished
    piece = parse(pb.PutFileRequest, message, limit)
    return piece.data, piece.unfinished if piece.HasField("unfinished") else unfinished


async def _get(host: Host, context: Context) -> bytes:
    request = parse(pb.GetFileRequest, await _first_message(context), _MAX_NAMING_REQUEST)
    failure: Refusal | None = None
    has_begun = False
    try:
        with host.files().download(request.ref, caller_of_call(host)) as download:
            info = await download.open()
            head = pb.GetFileResponse(file=pb.FileInfo(**asdict(info))).SerializeToString()
            piece = await download.read()
            while True:
                response = b"".join((head, _GET_DATA, varint(len(piece)), piece))
                if not (piece := await download.read()):
                    return response
                head, has_begun = b"", True
                await context.write(response)
    except Refused as error:
        if not has_begun:
            raise
        failure = error.refusal
    # A call that has begun was accepted, so it ends without the trailer of a refusal.
    await context.abort(grpc.StatusCode[failure.reason.name], failure.message)


async def _delete(host: Host, context: Context) -> bytes:
    request = parse(pb.DeleteFileRequest, await _first_message(context), _MAX_NAMING_REQUEST)
    await host.files().delete(request.ref, caller_of_call(host))
    return b""


async def _first_message(context: Context) -> bytes:
    message = await context.read()
    if not isinstance(message, bytes):
        raise Refused(RefusalReason.INVALID_ARGUMENT, "the call ended without a request")
    return message
