"""The routes that list blocks and credentials, in the JSON that the commands print."""

import asyncio
import secrets
from collections.abc import Callable
from weakref import WeakKeyDictionary

from blockhost._messages import plain
from blockhost.host.host import Host
from blockhost.host.registry import Registry
from blockhost.model.run import Refusal
from blockhost.server.grpc import listings
from blockhost.server.http.call import Answer, Call, encode
from blockhost.server.http.openapi.document import document


class _Documents:
    """Keeps a document and its ETag for as long as the catalogue that it describes is in use."""

    def __init__(self, make: Callable[[Registry], bytes]) -> None:
        self._make = make
        self._made: WeakKeyDictionary[Registry, asyncio.Future[tuple[bytes, str]]]
        self._made = WeakKeyDictionary()

    async def of(self, registry: Registry) -> tuple[bytes, str]:
        if registry not in self._made:
            # Hundreds of blocks take long enough to hold up runs, so a thread describes them.
            self._made[registry] = asyncio.ensure_future(asyncio.to_thread(self._tagged, registry))
        return await asyncio.shield(self._made[registry])

    def _tagged(self, registry: Registry) -> tuple[bytes, str]:
        # The tag is no digest, so that it changes with a reload that changes only code.
        return self._make(registry), secrets.token_hex(12)


class Catalog:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._listings = _Documents(_listing)
        needs_token = host.identities.required
        self._descriptions = _Documents(
            lambda registry: encode(document(registry.catalog.blocks, needs_token))
        )

    def _registry(self, call: Call) -> Registry:
        return self._host.registry.seen_by(call.caller)

    async def list_blocks(self, call: Call) -> Answer:
        registry, query = self._registry(call), call.request.query
        category, words = query.get("category", ""), query.get("query", "")
        if category or words:
            return call.answer(_listing(registry, category, words))
        return call.answer_if_changed(*await self._listings.of(registry))

    async def openapi(self, call: Call) -> Answer:
        return call.answer_if_changed(*await self._descriptions.of(self._registry(call)))

    async def get_block(self, call: Call) -> Answer:
        block = self._registry(call).find(call.name)
        if isinstance(block, Refusal):
            return block
        return call.answer(encode(plain(listings.block_message(block))))

    async def list_credentials(self, call: Call) -> Answer:
        block, user_id = (call.request.query.get(name, "") for name in ("block", "user_id"))
        entries = self._host.list_credentials(block, call.caller, user_id)
        if isinstance(entries, Refusal):
            return entries
        infos = [plain(listings.credential_info(entry)) for entry in entries]
        return call.answer(encode({"credentials": infos}))


def _listing(registry: Registry, category: str = "", words: str = "") -> bytes:
    blocks = map(listings.block_message, registry.search(category, words))
    failures = listings.failure_messages(registry.catalog.failures)
    return encode({"blocks": [*map(plain, blocks)], "load_failures": [*map(plain, failures)]})
