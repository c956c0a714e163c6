"""The blocks that a host serves: look-up, and their descriptions as proto messages."""

import difflib
import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import grpc

from blockhost.model.catalog import BlockDescription, Catalog, LoadFailure
from blockhost.model.outcome import bounded
from blockhost.server.grpc.paging import PAGE_BYTES, page
from blockhost.server.grpc.refusal import Refusal
from blockhost.v1 import blockhost_pb2 as pb

_compact = functools.partial(json.dumps, separators=(",", ":"), ensure_ascii=False)


@dataclass(eq=False)
class _Listed:
    block: BlockDescription

    @functools.cached_property
    def message(self) -> pb.Block:
        return block_message(self.block)


class Registry:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._listed = {block.name: _Listed(block) for block in catalog.blocks}
        # Ids come second, so that they win over names.
        self._blocks = {block.name: block for block in catalog.blocks}
        self._blocks |= {block.id: block for block in catalog.blocks}

    def __contains__(self, key: str) -> bool:
        return key in self._blocks

    def find(self, key: str) -> BlockDescription:
        if block := self._blocks.get(key):
            return block
        raise Refusal(grpc.StatusCode.NOT_FOUND, self._why_missing(key[:200]))

    def message(self, key: str) -> pb.Block:
        return self._listed[self.find(key).name].message

    def search(self, category: str, query: str) -> Iterator[tuple[str, pb.Block]]:
        """Names and messages, in order of name."""
        words = set(query[:1024].casefold().split())
        for name, listed in sorted(self._listed.items()):
            if _matches(listed.block, category.upper(), words):
                yield name, listed.message

    def failures(self) -> list[pb.LoadFailure]:
        return _failure_messages(self.catalog.failures)

    def list_blocks(self, request: pb.ListBlocksRequest) -> pb.ListBlocksResponse:
        response = pb.ListBlocksResponse(
            load_failures=[] if request.page_token else self.failures()
        )
        matches = self.search(request.category, request.query)
        room = PAGE_BYTES - response.ByteSize()
        blocks, token = page("blocks", matches, request.page_size, request.page_token, room)
        response.blocks.extend(blocks)
        response.next_page_token = token
        return response

    def _why_missing(self, key: str) -> str:
        if failure := self._failure_of(key):
            return f'block "{key}" failed to load: {failure.path}:{failure.line}: {failure.message}'
        names = {name.casefold(): name for name in self._listed}
        containing = [name for name in names if key and key.casefold() in name]
        near = containing[:3] or difflib.get_close_matches(key.casefold(), names, 3, 0.7)
        message = f'there is no block "{key}"'
        if near:
            message += "; did you mean " + " or ".join(f'"{names[name]}"' for name in near) + "?"
        elif self.catalog.failures:
            message += "; some files failed to load, and listing the blocks shows which"
        return message

    def _failure_of(self, key: str) -> LoadFailure | None:
        """A file that failed as a whole named no blocks, so its text is searched."""
        if not key:
            return None
        wanted = re.escape(key.encode())
        claims = re.compile(rb"\bclass\s+%b\b|\bid\s*=\s*[\"']%b[\"']" % (wanted, wanted))
        texts = {source.path: source.text for source in self.catalog.sources.values()}
        failures = self.catalog.failures
        named = (failure for failure in failures if failure.block == key)
        in_file = (failure for failure in failures if claims.search(texts.get(failure.path, b"")))
        return next(named, None) or next(in_file, None)


def _matches(block: BlockDescription, category: str, words: set[str]) -> bool:
    text = f"{block.name} {block.description}".casefold()
    return (not category or category in block.categories) and all(w in text for w in words)


def _failure_messages(failures: list[LoadFailure]) -> list[pb.LoadFailure]:
    # However many there are, they have to fit in the first page.
    failures = failures[:4000]
    limit = max(256, min(8192, 2**21 // max(len(failures), 1)))
    return [
        pb.LoadFailure(
            path=bounded(f.path, 400),
            line=f.line,
            block=bounded(f.block, 100),
            message=bounded(f.message, limit),
        )
        for f in failures
    ]


def block_message(block: BlockDescription) -> pb.Block:
    return pb.Block(
        id=block.id,
        name=block.name,
        description=block.description,
        categories=block.categories,
        block_type=block.block_type,
        input_schema_json=_compact(block.input_schema),
        output_schema_json=_compact(block.output_schema),
        schema_digest=block.schema_digest,
        credential_fields=[
            pb.CredentialField(
                name=field.name,
                providers=field.providers,
                types=field.types,
                scopes=field.scopes,
                required=field.required,
                discriminator=field.discriminator,
                discriminator_mapping=field.discriminator_mapping,
                input_field=field.input_field,
            )
            for field in block.credential_fields
        ],
        costs=[
            pb.Cost(amount=c.amount, type=c.type, filter_json=_compact(c.filter), divisor=c.divisor)
            for c in block.costs
        ],
        contributors=block.contributors,
        static_output=block.static_output,
        is_sensitive_action=block.is_sensitive_action,
        disabled=block.disabled,
    )
