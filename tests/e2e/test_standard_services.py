"""gRPC's health and reflection services."""

import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2

from tests.support.host import Host
from tests.support.probes import is_serving

Status = health_pb2.HealthCheckResponse


def watch(host, service=""):
    request = health_pb2.HealthCheckRequest(service=service)
    return health_pb2_grpc.HealthStub(host.channel).Watch(request, timeout=60)


def test_a_watcher_sees_the_drain_after_another_has_left():
    with Host() as host:
        staying, leaving = watch(host), watch(host)
        assert [next(call).status for call in (staying, leaving)] == [Status.SERVING] * 2
        leaving.cancel()
        # These calls follow the cancel on the same connection, so the host sees it first.
        assert is_serving(host.channel)
        assert host.run("TextStatisticsBlock", {"text": ""}).code == "DONE"
        host.process.terminate()
        assert next(staying).status == Status.NOT_SERVING
        staying.cancel()


def test_health_knows_the_block_service_and_no_other(host):
    check = health_pb2_grpc.HealthStub(host.channel).Check
    known = health_pb2.HealthCheckRequest(service="blockhost.v1.BlockService")
    assert check(known).status == Status.SERVING
    with pytest.raises(grpc.RpcError) as caught:
        check(health_pb2.HealthCheckRequest(service="other"))
    assert caught.value.code() is grpc.StatusCode.NOT_FOUND
    call = watch(host, "other")
    assert next(call).status == Status.SERVICE_UNKNOWN
    call.cancel()


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_describes_every_service_that_it_lists(host, version):
    name = f"grpc.reflection.{version}.ServerReflection"
    reflect = host.channel.stream_stream(
        f"/{name}/ServerReflectionInfo",
        reflection_pb2.ServerReflectionRequest.SerializeToString,
        reflection_pb2.ServerReflectionResponse.FromString,
    )

    def ask(**question):
        (answer,) = reflect(iter([reflection_pb2.ServerReflectionRequest(**question)]), timeout=60)
        return answer

    listed = {service.name for service in ask(list_services="").list_services_response.service}
    assert {name, "blockhost.v1.BlockService", "grpc.health.v1.Health"} <= listed
    for service in listed:
        files = ask(file_containing_symbol=service).file_descriptor_response.file_descriptor_proto
        file = FileDescriptorProto.FromString(files[0])
        assert service == f"{file.package}.{file.service[0].name}"
