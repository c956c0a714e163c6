"""Builds a catalogue from paths. The calling process never imports a block."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from blockhost.discovery.explain import failure
from blockhost.discovery.reload import rebuild
from blockhost.discovery.reports import Findings
from blockhost.discovery.scan import Scan
from blockhost.model.catalog import BlockDescription, Catalog, LoadFailure, Source
from blockhost.model.module_names import module_of
from blockhost.process.block_files import resolve_roots, snapshot


def discover(
    paths: Sequence[str],
    *,
    import_timeout: float = 30,
    previous: Catalog | None = None,
    skipped: Sequence[str] = (),
    children: int | None = None,
) -> Catalog:
    """Finds and describes the blocks in these paths. With no path, it finds the starter blocks.

    It forks, so call it from a process that has not loaded grpc. The blocks see the caller's
    environment. With `previous`, a broken edit is reported and its last good text is kept.
    `skipped` holds the real paths that belong to other environments. `children` is the most
    processes that import files at once, and by default follows from the CPUs and the memory.
    """
    roots = resolve_roots(paths)
    sources, unreadable = snapshot(roots, skipped)

    def build(sources: dict[str, Source]) -> Catalog:
        scan = Scan(roots, sources, import_timeout, children)
        scan.run()
        return assemble(roots, scan.sources, list(scan.findings.values()), unreadable)

    return rebuild(sources, previous, build) if previous else build(sources)


def assemble(
    roots: list[str],
    sources: dict[str, Source],
    findings: list[Findings],
    unreadable: list[LoadFailure],
) -> Catalog:
    """Joins the findings of all files into a catalogue, and records their failures in `sources`.

    Duplicates and base classes are judged here, because no single file shows them.
    """
    bases = {base for found in findings for base in found.bases}
    clashes = _clashes([block for found in findings for block in found.blocks])
    blocks = []
    failures = [failure(item.path, 0, "", item.message) for item in unreadable]
    for found in findings:
        own = list(found.failures)
        for block in found.blocks:
            if clash := clashes.get((block.path, block.name)):
                own.append(failure(block.path, block.line, block.name, clash))
            else:
                blocks.append(block)
        sources[found.key] = replace(
            sources[found.key],
            broken=any(not item.block for item in own),
            has_duplicate=any((block.path, block.name) in clashes for block in found.blocks),
            failed_blocks=frozenset(item.block for item in own if item.block),
        )
        # A class that failed to load is not reported if another block extends it.
        of_bases = [item for item in found.failures if (module_of(found.key), item.block) in bases]
        failures += [item for item in own if item not in of_bases]
    blocks.sort(key=lambda block: block.name)
    failures.sort(key=lambda item: (item.path, item.line, item.block))
    return Catalog(blocks, failures, roots, sources)


def _clashes(blocks: list[BlockDescription]) -> dict[tuple[str, str], str]:
    """Returns a message for each block that shares its id or name, by its path and name.

    All the blocks that share one fail, and not only the later ones.
    """
    claims = defaultdict(list)
    for block in blocks:
        claims["name", block.name].append(block)
        claims["id", block.id].append(block)
    messages: dict[tuple[str, str], str] = {}
    for (kind, value), claimants in claims.items():
        for block in claimants if len(claimants) > 1 else ():
            rival = claimants[claimants[0] is block]
            messages.setdefault(
                (block.path, block.name),
                f"duplicate {kind} {value!r}: {rival.name} in {rival.path}, line {rival.line}, "
                f"has it too; give each block its own {kind}",
            )
    return messages
