"""Starts a Python that can import this installation of blockhost."""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

_SUPPLIED = os.path.join(os.path.dirname(os.path.abspath(__file__)), "supplied")
# These describe the host's own Python, and would lead another one to the host's packages.
_OWN_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


class Interpreter(NamedTuple):
    executable: str = sys.executable
    is_own: bool = True
    """Whether it shares this process's packages. Any other gets only blockhost itself."""

    def command(self, code: str) -> list[str]:
        # The empty entry is the working directory, whose files could hide a package.
        path = ascii(sys.path) if self.is_own else f"[{_SUPPLIED!a}] + [p for p in sys.path if p]"
        return [self.executable, "-c", f"import sys\nsys.path[:] = {path}\n{code}"]

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        """Returns these environment variables, as they are once its environment is activated."""
        if self.is_own:
            return dict(given)
        result = {name: value for name, value in given.items() if name not in _OWN_VARIABLES}
        programs = os.path.dirname(self.executable)
        root = os.path.dirname(programs)
        if os.path.exists(os.path.join(root, "pyvenv.cfg")):
            result["VIRTUAL_ENV"] = root
        result["PATH"] = programs + os.pathsep + given.get("PATH", os.defpath)
        return result


OWN_INTERPRETER = Interpreter()
