"""Joins the catalogues of several environments into one."""

from collections import defaultdict
from collections.abc import Mapping

from blockhost.model.catalog import BlockDescription, Catalog, LoadFailure
from blockhost.model.text import printable


def merge(parts: Mapping[str, Catalog], previous: Catalog | None = None) -> Catalog:
    """Returns one catalogue, in which blocks that share a name or an id have become failures.

    All of those fail, as they do within one environment. After an edit, though, the block that was
    being served stays.
    """
    served = {_identity(block) for block in previous.blocks} if previous else set()
    found = [block for part in parts.values() for block in part.blocks]
    clashes = _clashes(found, served)
    blocks = [block for block in found if _identity(block) not in clashes]
    failures = [*(each for part in parts.values() for each in part.failures), *clashes.values()]
    return Catalog(
        sorted(blocks, key=lambda block: block.name),
        sorted(failures, key=lambda each: (each.path, each.line, each.block)),
        [root for part in parts.values() for root in part.roots],
        {f"{name}:{k}": source for name, p in parts.items() for k, source in p.sources.items()},
        dict(parts),
    )


def _identity(block: BlockDescription) -> tuple[str, ...]:
    return block.environment, block.name, block.id


def _clashes(
    blocks: list[BlockDescription], served: set[tuple[str, ...]]
) -> dict[tuple[str, ...], LoadFailure]:
    claims = defaultdict(list)
    for block in blocks:
        claims["name", block.name].append(block)
        claims["id", block.id].append(block)
    failures: dict[tuple[str, ...], LoadFailure] = {}
    for (kind, value), claimants in claims.items():
        for block in claimants:
            rival = next((other for other in claimants if other is not block), None)
            if rival and _identity(block) not in served:
                message = printable(
                    f"duplicate {kind} {value!r}: {rival.name} in {rival.path}, line {rival.line}, "
                    f'has it too, in environment "{rival.environment}"; give each block its own '
                    f"{kind}"
                )
                failure = LoadFailure(printable(block.path), block.line, block.name, message)
                failures.setdefault(_identity(block), failure)
    return failures
