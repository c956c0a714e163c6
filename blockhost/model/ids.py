"""Makes the random ids of a run."""

import os
import re

_UUID_PARTS = re.compile("(.{8})(.{4})(.{3})(.{3})(.{11})")
_stems: list[str] = []
os.register_at_fork(after_in_child=_stems.clear)


def new_id_stem() -> str:
    """Returns a version 4 UUID without its last digit.

    A run needs up to six ids, and six calls of `uuid.uuid4` would take a tenth of a tiny run's
    time. The ids of one run therefore differ only in their last digit.
    """
    while True:
        try:
            return _stems.pop()
        except IndexError:
            parts = _UUID_PARTS.findall(os.urandom(4096).hex())
            _stems.extend([f"{a}-{b}-4{c}-a{d}-{e}" for a, b, c, d, e in parts])
