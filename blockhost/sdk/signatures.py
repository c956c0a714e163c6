"""Reads the parameters of a function that a block's author wrote."""

import inspect
import sys
from collections.abc import Callable, Mapping


def parameters_of(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Returns the parameters, even if an annotation names something that was never imported.

    From Python 3.14, an annotation may use a name imported under `TYPE_CHECKING` without quotes.
    A plain `inspect.signature` evaluates it, and raises NameError.
    """
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return inspect.signature(function).parameters
