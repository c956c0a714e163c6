"""Recognises the errors that come from modules which import each other."""

import inspect
import traceback
from types import ModuleType


def is_import_cycle(error: BaseException) -> bool:
    """Returns whether the error is about a name in a module that had not finished executing."""
    if isinstance(error, ImportError):
        suspects = {error.name}
    elif isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        # A package gets a submodule as an attribute only when the submodule has finished.
        package = vars(error.obj).get("__name__")
        suspects = {package, f"{package}.{error.name}"}
    else:
        return False
    callers = traceback.walk_stack(inspect.currentframe())
    frames = [*callers, *traceback.walk_tb(error.__traceback__)]
    return any(
        frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__", "") in suspects
        for frame, _ in frames
    )
