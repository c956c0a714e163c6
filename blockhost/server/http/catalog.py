"""The routes that list blocks and credentials, in the JSON that the commands print."""

import secrets
from collections.abc import Callable
from weakref import WeakKeyDictionary

from blockhost._messages import plain
from blockhost.host.host import Host
from blockhost.host.registry import Registry
from blockhost.model.run import Refusal
from blockhost.server.grpc import listings
from blockhost.server.http.call import Answer, Call, encode


class _Documents:
    """Keeps a document and its ETag for as long as the catalogue that it describes is in use."""

    def __init__(self, make: Callable[[Registry], bytes]) -> None:
        self._make = make
        self._made: WeakKeyDictionary[Registry, tuple[bytes, str]] = WeakKeyDictionary()

    def of(self, registry: Registry) -> tuple[bytes, str]:
        if registry not in self._made:
            # The tag is no digest, so that it changes with a reload that changes only code.
            self._made[registry] = self._make(registry), secrets.token_hex(12)
        return self._made[registry]


class Catalog:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._listings = _Documents(_listing)

    def _registry(self, call: Call) -> Registry:
        return self._host.registry.seen_by(call.caller)

    async def list_blocks(self, call: Call) -> Answer:
        registry, query = self._registry(call), call.request.query
        category, words = query.get("category", ""), query.get("query", "")
        if category or words:
            return call.answer(_listing(registry, category, words))
        return call.answer_if_changed(*self._listings.of(registry))

    async def get_block(self, call: Call) -> Answer:
        block = self._registry(call).find(call.name)
        if isinstance(block, Refusal):
            return block
        return call.answer(encode(plain(listings.block_message(block))))

    async def list_credentials(self, call: Call) -> Answer:
        entries = self._host.list_credentials(call.request.query.get("block", ""), call.caller)
        if isinstance(entries, Refusal):
            return entries
        infos = [plain(listings.credential_info(entry)) for entry in entries]
        return call.answer(encode({"credentials": infos}))


def _listing(registry: Registry, category: str = "", words: str = "") -> bytes:
    blocks = map(listings.block_message, registry.search(category, words))
    failures = listings.failure_messages(registry.catalog.failures)
    return encode({"blocks": [*map(plain, blocks)], "load_failures": [*map(plain, failures)]})
