"""The RPCs that list blocks and credentials. Each shows only what its caller may use."""

from blockhost.host.host import Host
from blockhost.model.run import Refusal
from blockhost.server.grpc import listings
from blockhost.server.grpc.refusal import Context
from blockhost.server.grpc.router import caller_of_call
from blockhost.v1 import blockhost_pb2 as pb


async def list_blocks(
    host: Host, request: pb.ListBlocksRequest, _: Context
) -> pb.ListBlocksResponse:
    return listings.list_blocks(host.registry.seen_by(caller_of_call(host)), request)


async def get_block(
    host: Host, request: pb.GetBlockRequest, _: Context
) -> pb.GetBlockResponse | Refusal:
    block = host.registry.seen_by(caller_of_call(host)).find(request.block)
    if isinstance(block, Refusal):
        return block
    return pb.GetBlockResponse(block=listings.block_message(block))


async def list_credentials(
    host: Host, request: pb.ListCredentialsRequest, _: Context
) -> pb.ListCredentialsResponse | Refusal:
    entries = host.list_credentials(request.block, caller_of_call(host), request.user_id)
    if isinstance(entries, Refusal):
        return entries
    return listings.list_credentials(entries, request)
