"""Describes blocks, load failures and credentials as proto messages."""

import functools
import json

from blockhost.host.registry import Registry
from blockhost.model.catalog import BlockDescription, LoadFailure
from blockhost.model.credentials import Entry
from blockhost.model.limits import NO_LIMITS, Limits
from blockhost.model.outcome import bounded
from blockhost.server.grpc.paging import PAGE_BYTES, page
from blockhost.v1 import blockhost_pb2 as pb

_compact = functools.partial(json.dumps, separators=(",", ":"), ensure_ascii=False)


def list_blocks(registry: Registry, request: pb.ListBlocksRequest) -> pb.ListBlocksResponse:
    failures = [] if request.page_token else failure_messages(registry.catalog.failures)
    response = pb.ListBlocksResponse(load_failures=failures)
    known = _block_messages(registry.whole)
    matches = ((b.name, known[b.name]) for b in registry.search(request.category, request.query))
    room = PAGE_BYTES - response.ByteSize()
    blocks, token = page("blocks", matches, request.page_size, request.page_token, room)
    response.blocks.extend(blocks)
    response.next_page_token = token
    return response


@functools.lru_cache(maxsize=1)
def _block_messages(registry: Registry) -> dict[str, pb.Block]:
    """Encodes the schemas once for each catalogue, since the front serves nobody meanwhile."""
    return {block.name: block_message(block) for block in registry.catalog.blocks}


def list_credentials(
    entries: list[Entry], request: pb.ListCredentialsRequest
) -> pb.ListCredentialsResponse:
    infos = ((entry.id, credential_info(entry)) for entry in entries)
    chosen, token = page("credentials", infos, request.page_size, request.page_token)
    return pb.ListCredentialsResponse(credentials=chosen, next_page_token=token)


def credential_info(entry: Entry) -> pb.CredentialInfo:
    return pb.CredentialInfo(
        id=entry.id,
        provider=entry.provider,
        type=entry.type,
        title=entry.title or "",
        scopes=entry.scopes,
        owner=entry.owner or "",
    )


def failure_messages(failures: list[LoadFailure]) -> list[pb.LoadFailure]:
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


def _limits_message(limits: Limits) -> pb.Limits | None:
    if limits == NO_LIMITS:
        return None
    message = pb.Limits(
        concurrency=limits.concurrency or 0,
        rate=limits.rate or "",
        workers=limits.workers or 0,
        group=limits.group or "",
        per=limits.per or "",
    )
    if limits.timeout:
        message.timeout.FromNanoseconds(round(limits.timeout * 1e9))
    return message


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
        environment=block.environment,
        limits=_limits_message(block.limits),
        webhook=pb.Webhook(**vars(block.webhook)) if block.webhook else None,
    )
