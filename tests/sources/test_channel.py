"""Which connections may carry secrets."""

import pytest

from blockhost.host.admission import check_spec, refusal_of_secrets
from blockhost.model.channel import UNIX_SOCKET, Channel
from blockhost.model.run import RefusalReason, RunSpec
from blockhost.server.grpc.channel import peer_address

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
