"""Checks that a schema export which a release wrote is still read, whole."""

import json

from tests.release.facts import BLOCKS, using
from tests.support.host import cli


def losses(old, new, path):
    """Yields each part of the JSON value `old` that `new` lacks or holds differently."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from losses(value, new[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is lost"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{path}[{index}]")
    elif old != new:
        yield f"{path} was {old!r} and is read as {new!r}"


def breaks(sample, tree):
    """Reads an export back, and compares it with the blocks that it was written from."""
    options = {"env": using(tree), "cwd": sample.parent}
    again = cli("schema", "export", sample, **options)
    if again.returncode:
        return [f"{sample.name} is not read: {again.stderr}"]
    stored = json.loads(sample.read_text(encoding="utf-8"))
    del stored["version"]  # A later release may write the same content in a later format.
    found = list(losses(stored, json.loads(again.stdout), sample.name))
    # Bindings pin a block's digest, so an unchanged block must keep it.
    diff = cli("schema", "diff", "--pinned", sample, BLOCKS, **options)
    if diff.returncode:
        found.append(f"{sample.name} no longer fits its own blocks: {diff.stdout}{diff.stderr}")
    return found
