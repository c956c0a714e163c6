"""The RPCs that change credentials."""

from blockhost.host.host import Host
from blockhost.model.run import Refusal
from blockhost.server.grpc.channel import channel_of
from blockhost.server.grpc.listings import credential_info
from blockhost.server.grpc.refusal import Context
from blockhost.server.grpc.router import caller_of_call
from blockhost.v1 import blockhost_pb2 as pb


async def put(
    host: Host, request: pb.PutCredentialRequest, context: Context
) -> pb.PutCredentialResponse | Refusal:
    entry = await host.credential_writes.put(
        caller_of_call(host),
        channel_of(context),
        id=request.id,
        provider=request.provider,
        type=request.type,
        fields_json=request.fields_json,
        title=request.title,
        owner=request.owner,
        allowed_blocks=request.allowed_blocks,
    )
    if isinstance(entry, Refusal):
        return entry
    return pb.PutCredentialResponse(credential=credential_info(entry))


async def delete(
    host: Host, request: pb.DeleteCredentialRequest, _: Context
) -> pb.DeleteCredentialResponse | Refusal:
    refusal = await host.credential_writes.delete(caller_of_call(host), request.id)
    return refusal or pb.DeleteCredentialResponse()
