"""Bare gRPC: a grpc.aio server that answers every Run with the tiny block's frames, ready-made.

No gRPC server in Python can cost less.
"""

import sys
import uuid

import grpc
import uvloop

from blockhost.v1 import blockhost_pb2 as pb
from blockhost.v1 import blockhost_pb2_grpc as rpc

ANSWER = pb.RunResponse(
    frames=[
        {"started": {"run_id": str(uuid.uuid4()), "block_id": str(uuid.uuid4())}},
        {"output": {"name": "upper", "value_json": '"HELLO"'}},
        {"output": {"name": "next", "value_json": "1"}},
        {"done": {"usage": {"wall_time": {"nanos": 50_000}, "output_count": 2}}},
    ]
)


class Floor(rpc.BlockServiceServicer):
    async def Run(self, request, context):
        yield ANSWER


async def serve(port):
    server = grpc.aio.server()
    rpc.add_BlockServiceServicer_to_server(Floor(), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
