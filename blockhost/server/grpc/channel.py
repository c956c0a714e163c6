"""Says how a gRPC call reached the host."""

from urllib.parse import unquote

from blockhost.model.channel import UNIX_SOCKET, Channel
from blockhost.server.grpc.refusal import Context


def channel_of(context: Context) -> Channel:
    security = context.auth_context().get("transport_security_type", ())
    return Channel(b"ssl" in security, peer_address(context.peer()))


def peer_address(peer: str) -> str:
    """Takes the address out of gRPC's name for a peer, such as "ipv6:%5B::1%5D:50051"."""
    scheme, _, rest = peer.partition(":")
    if scheme == "unix":
        return UNIX_SOCKET
    return unquote(rest).rpartition(":")[0].strip("[]") if scheme in ("ipv4", "ipv6") else ""
