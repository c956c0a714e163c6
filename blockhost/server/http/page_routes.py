"""The routes that only the browser page uses. They are no part of the API, and may change."""

from blockhost.host.host import Host
from blockhost.model.run import Refusal
from blockhost.server.addresses import Address
from blockhost.server.http.call import Answer, Call, encode


class PageRoutes:
    def __init__(self, host: Host, grpc_addresses: list[Address], has_tls: bool) -> None:
        self._host = host
        # Every client can use TCP, and only some can use a unix socket.
        address = min(grpc_addresses, key=lambda each: bool(each.path))
        self._connection = encode({"address": str(address), "tls": has_tls and not address.path})

    async def connection(self, call: Call) -> Answer:
        """Says how a gRPC client reaches the host."""
        return call.answer(self._connection)

    async def fixture_inputs(self, call: Call) -> Answer:
        block = self._host.registry.seen_by(call.caller).find(call.name)
        return block if isinstance(block, Refusal) else call.answer(block.fixture_inputs.encode())
