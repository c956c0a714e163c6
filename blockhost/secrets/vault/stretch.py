"""Argon2id, in this process or in a child. Runs as a script too, so it imports no sibling."""

import subprocess
import sys
from typing import NamedTuple

from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

_LABEL = b"blockhost-vault 1 passphrase"
_CHILD_SECONDS = 120


class Costs(NamedTuple):
    memory_kib: int
    iterations: int
    lanes: int


def stretch(passphrase: bytes, salt: bytes, costs: Costs) -> bytes:
    return Argon2id(
        salt=_LABEL + salt,
        length=32,
        iterations=costs.iterations,
        lanes=costs.lanes,
        memory_cost=costs.memory_kib,
    ).derive(passphrase)


def stretch_in_child(passphrase: bytes, salt: bytes, costs: Costs) -> bytes:
    """Runs `stretch` in a child process, for a host that is serving.

    `cryptography` 44 holds the GIL during Argon2id, so a thread would block the event loop.
    """
    command = [sys.executable, "-P", __file__, salt.hex(), *map(str, costs)]
    child = subprocess.run(
        command, input=passphrase, capture_output=True, check=True, timeout=_CHILD_SECONDS
    )
    return child.stdout[-32:]


if __name__ == "__main__":
    _costs = Costs(*map(int, sys.argv[2:]))
    sys.stdout.buffer.write(stretch(sys.stdin.buffer.read(), bytes.fromhex(sys.argv[1]), _costs))
