"""gRPC server reflection, in its versions v1 and v1alpha.

grpcio-reflection has only v1alpha. The two versions differ in nothing but the name of their
package, so one servicer answers both.
"""

import functools
from collections.abc import AsyncIterator, Sequence
from typing import Any

import grpc

_NAMES = ("grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection")


def add_reflection(server: Any, services: Sequence[str]) -> None:
    """Adds both versions to a server or a `Router`. They list `services` and themselves.

    Most hosts are never asked, so the library is imported at the first call.
    """

    async def answer(requests: AsyncIterator[Any], context: Any) -> AsyncIterator[bytes]:
        async for response in _servicer(*services).ServerReflectionInfo(requests, context):
            yield response.SerializeToString()

    handler: Any = grpc.stream_stream_rpc_method_handler(answer, _parse_request)
    for name in _NAMES:
        server.add_registered_method_handlers(name, {"ServerReflectionInfo": handler})


def _parse_request(data: bytes) -> Any:
    from grpc_reflection.v1alpha import reflection_pb2

    return reflection_pb2.ServerReflectionRequest.FromString(data)


@functools.cache
def _servicer(*services: str) -> Any:
    from grpc_reflection.v1alpha import reflection

    _describe_v1()
    return reflection.aio.ReflectionServicer([*services, *_NAMES])


def _describe_v1() -> None:
    """Registers a descriptor for v1, since tools ask for that of every service that is listed."""
    from google.protobuf import descriptor_pb2, descriptor_pool, text_format
    from grpc_reflection.v1alpha import reflection_pb2

    pool = descriptor_pool.Default()
    try:
        pool.FindServiceByName(_NAMES[0])
    except KeyError:
        alpha = descriptor_pb2.FileDescriptorProto.FromString(
            reflection_pb2.DESCRIPTOR.serialized_pb
        )
        alpha.ClearField("options")
        text = text_format.MessageToString(alpha).replace("v1alpha", "v1")
        renamed = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
        pool.AddSerializedFile(renamed.SerializeToString())
