"""Runs in an environment's Python, and reports whether that can be a worker.

It may import only the standard library, since anything else may be what is missing.
"""

import importlib
import importlib.metadata
import importlib.util
import shlex
import sys
from collections.abc import Sequence

from blockhost.environments.dependencies import ESSENTIAL, Dependency

FOUND = "blockhost found:"


def main(modules: Sequence[str]) -> None:
    """Prints `FOUND` and those of the modules that are installed, or exits with the problem."""
    if sys.implementation.name != "cpython":
        sys.exit(f"it is {sys.implementation.name}, and blockhost needs CPython")
    if lacking := {each: problem for each in ESSENTIAL if (problem := _problem(each))}:
        wanted = shlex.join(map(str, lacking))
        sys.exit(f"{', '.join(lacking.values())}; run `pip install {wanted}` with that Python")
    print(f"\n{FOUND}", *filter(_is_installed, modules))


def _problem(dependency: Dependency) -> str:
    if not _is_installed(dependency.module):
        return f"{dependency.package} is missing"
    try:
        version = importlib.metadata.version(dependency.package)
    except importlib.metadata.PackageNotFoundError:  # Some installers leave no record.
        version = dependency.least
    if not dependency.allows(version):
        return f"{dependency.package} has the unsupported version {version}"
    try:
        importlib.import_module(dependency.module)
    except Exception as error:
        return f"{dependency.package} cannot be imported ({type(error).__name__}: {error})"
    return ""


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except (ModuleNotFoundError, ValueError):
        return False
    except Exception:  # The package above it is there but broken, which its import will report.
        return True
