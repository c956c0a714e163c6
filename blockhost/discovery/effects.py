"""Runs in discovery's child: measures what each file has done to the process."""

import os
import sys
import time
from collections import Counter

from blockhost.discovery.reports import Effects
from blockhost.sdk.providers.registry import AutoRegistry


class EffectWatch:
    def __init__(self) -> None:
        self._modules = set(sys.modules)
        self._variables = dict(os.environ)
        self._path = list(sys.path)

    def after_file(self, seconds: float) -> Effects:
        """Returns the effects of the files so far, of which the last took this many seconds."""
        new = set(sys.modules) - self._modules
        self._modules |= new
        # Timing each import would slow it, so the time is divided by the number of modules.
        sizes = Counter(str(name).partition(".")[0] for name in new)
        changed = dict(os.environ).items() ^ self._variables.items()
        return Effects(
            libraries={name: seconds * size / len(new) for name, size in sizes.items()},
            prices=AutoRegistry._prices(),
            variables={name for name, _ in changed},
            path_changed=sys.path != self._path,
            cpu_seconds=time.process_time(),
        )
