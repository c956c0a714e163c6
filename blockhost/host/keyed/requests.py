"""Recognises a request that comes again, even if its files have been uploaded anew."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor

import msgspec

from blockhost.host.keyed.fingerprint import HASH_BYTES, Fingerprints
from blockhost.host.lazy_files import LazyFiles
from blockhost.model.catalog import BlockDescription
from blockhost.model.files import REFERENCE, FileInfo
from blockhost.model.run import Input, RunSpec

_HASHED_IN_THREAD_BYTES = 64 * 1024
# Past these, files are compared only by their references. Each file costs a read of its record.
_MAX_SEARCHED_BYTES, _MAX_FILES = 1024 * 1024, 64


def is_same(stored: bytes | None, request: bytes) -> bool:
    """Compares two results of `Requests.hash`.

    Either half is enough. A reference still matches after its file has expired, or on a replica
    that does not have the file, although the second half cannot be made then.
    """
    if not stored:
        return False
    contents = stored[HASH_BYTES:]
    return stored[:HASH_BYTES] == request[:HASH_BYTES] or b"" != contents == request[HASH_BYTES:]


class Requests:
    def __init__(self, files: LazyFiles) -> None:
        self._files = files
        self._fingerprints: dict[str, Fingerprints] = {}
        # Hashing makes copies of an input, so large ones take turns.
        self._hashing = ThreadPoolExecutor(1, "hashing")

    async def hash(self, block: BlockDescription, key: bytes, spec: RunSpec, input: Input) -> bytes:
        """Returns the request's hash, followed by one by its files' contents if it names any."""
        hasher = self._fingerprints.get(block.id)
        if hasher is None or hasher.block is not block:
            hasher = self._fingerprints[block.id] = Fingerprints(block)
        digest = await self._hash(hasher, key, spec, input)
        if hasher.takes_files and (described := await self._with_contents(spec, input)):
            digest += await self._hash(hasher, key, spec, described)
        return digest

    async def _hash(self, hasher: Fingerprints, key: bytes, spec: RunSpec, input: Input) -> bytes:
        if len(input) > _HASHED_IN_THREAD_BYTES:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._hashing, hasher.of, key, spec, input)
        return hasher.of(key, spec, input)

    async def _with_contents(self, spec: RunSpec, input: Input) -> str:
        """Returns the input with a hash of each file in place of its reference, or else ""."""
        if len(input) > _MAX_SEARCHED_BYTES:
            return ""
        text = input if isinstance(input, str) else str(input, "utf-8", "surrogateescape")
        refs = set(REFERENCE.findall(text))
        if not 0 < len(refs) <= _MAX_FILES:
            return ""
        found = await self._files().describe(refs, spec.caller)
        hashes = {file.ref: _hash_of(file) for file in found}
        return REFERENCE.sub(lambda ref: hashes.get(ref[0], ref[0]), text) if hashes else ""

    def close(self) -> None:
        self._hashing.shutdown(wait=False, cancel_futures=True)


def _hash_of(file: FileInfo) -> str:
    facts = file.name, file.media_type, file.sha256
    return hashlib.sha256(msgspec.msgpack.encode(facts)).hexdigest()
