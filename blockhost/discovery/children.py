"""Passes a function call to each process that multiprocessing or joblib starts afresh.

A `spawn`, `forkserver` or loky child is a new interpreter, which must be able to import a block's
module before it unpickles its work. None of these has a hook for that. But each of them first
sends the child a pickle that holds `multiprocessing.process.ORIGINAL_DIR`, so we replace that
string with one that makes our call while it is unpickled. This needs no writable disk.
"""

import pickle
import sys
from collections.abc import Callable
from multiprocessing import process
from typing import Any

# The child sets its import path only later, and may need it to find blockhost.
_BOOT = """\
import multiprocessing.process, pickle, sys
sys.path[:] = path
multiprocessing.process.ORIGINAL_DIR = folder
function, arguments = pickle.loads(call)
function(*arguments)
"""

Call = tuple[Callable[..., None], tuple[Any, ...]]


class _Carrier(str):
    make_call: Callable[[], Call]

    def __reduce__(self) -> tuple[Any, ...]:
        call = pickle.dumps(self.make_call())
        variables = {"boot": _BOOT, "path": list(sys.path), "folder": str(self), "call": call}
        # The child stores the result, so it must be the carrier that the call has made there.
        return eval, ("exec(boot) or multiprocessing.process.ORIGINAL_DIR", variables)


def prepare_children_with(make_call: Callable[[], Call]) -> None:
    """Has each later child begin with the function and arguments that `make_call` returns then."""
    namespace = vars(process)
    carrier = namespace["ORIGINAL_DIR"] = _Carrier(namespace["ORIGINAL_DIR"] or "")
    carrier.make_call = make_call


def retire_kept_children() -> None:
    """Ends the processes that joblib keeps for reuse, which have the code of earlier blocks."""
    loky = sys.modules.get("joblib.externals.loky.reusable_executor")
    if executor := getattr(loky, "_executor", None):
        executor.shutdown()
