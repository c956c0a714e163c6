"""Which connections may carry secrets."""

import json

import grpc
import pytest

from blockhost.host.admission import check_spec, refusal_of_secrets
from blockhost.model.channel import UNIX_SOCKET, Channel
from blockhost.model.run import RefusalReason, RunSpec
from blockhost.server.grpc.channel import channel_of, peer_address
from tests.support.certificates import write_certificate

INLINE = {"credentials": "{}"}


@pytest.mark.parametrize("peer", ["127.0.0.1", "127.8.9.1", "::1", "::ffff:127.0.0.1", UNIX_SOCKET])
def test_a_peer_on_this_machine_needs_no_encryption(peer):
    assert check_spec(RunSpec("B", inline_credentials=INLINE, channel=Channel(False, peer))) is None


@pytest.mark.parametrize("peer", ["192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1", "localhost", ""])
def test_any_other_peer_does(peer):
    refusal = check_spec(RunSpec("B", inline_credentials=INLINE, channel=Channel(False, peer)))
    assert refusal.reason is RefusalReason.PERMISSION_DENIED
    assert "inline credentials" in refusal.message and "--tls-cert" in refusal.message
    assert refusal_of_secrets(Channel(True, peer), "inline credentials") is None
    assert check_spec(RunSpec("B", credentials=INLINE, channel=Channel(False, peer))) is None


def test_a_transport_that_says_nothing_is_refused():
    assert check_spec(RunSpec("B", inline_credentials=INLINE))


@pytest.mark.parametrize(
    ("peer", "address"),
    [
        ("ipv4:192.0.2.1:5000", "192.0.2.1"),
        ("ipv6:%5B::1%5D:5000", "::1"),
        ("ipv6:[2001:db8::1]:5000", "2001:db8::1"),
        ("unix:", UNIX_SOCKET),
        ("unknown", ""),
    ],
)
def test_grpc_peers_are_read(peer, address):
    assert peer_address(peer) == address


async def test_grpc_reports_how_a_call_arrived(tmp_path):
    write_certificate(tmp_path, "own")
    certificate, key = ((tmp_path / f"own.{end}").read_bytes() for end in ("pem", "key"))

    async def answer(request, context):
        return json.dumps(channel_of(context)).encode()

    methods = {"Ask": grpc.unary_unary_rpc_method_handler(answer)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Test", methods)])
    plain = server.add_insecure_port("127.0.0.1:0")
    secure = server.add_secure_port(
        "127.0.0.1:0", grpc.ssl_server_credentials([(key, certificate)])
    )
    server.add_insecure_port(socket := f"unix:{tmp_path}/s")
    await server.start()
    direct, trust = [("grpc.enable_http_proxy", 0)], grpc.ssl_channel_credentials(certificate)
    try:
        for client, expected in [
            (grpc.aio.insecure_channel(f"127.0.0.1:{plain}", direct), (False, "127.0.0.1")),
            (grpc.aio.secure_channel(f"127.0.0.1:{secure}", trust, direct), (True, "127.0.0.1")),
            (grpc.aio.insecure_channel(socket, direct), (False, UNIX_SOCKET)),
        ]:
            async with client:
                seen = json.loads(await client.unary_unary("/Test/Ask")(b""))
            assert Channel(*seen) == expected
    finally:
        await server.stop(None)
