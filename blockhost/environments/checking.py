"""Finds out whether an interpreter can run blocks, before a zygote is started on it."""

import subprocess
from collections.abc import Mapping, Sequence

from blockhost.environments.errors import EnvironmentFailed, quoted
from blockhost.environments.probe import FOUND
from blockhost.process.exits import describe_exit
from blockhost.process.interpreter import Interpreter

# Any Python can parse this, but an old one could not parse the probe.
_PROBE = """\
if sys.version_info < (3, 11):
    sys.exit("it is Python %d.%d, and blockhost needs 3.11 or newer" % sys.version_info[:2])
from blockhost.environments.probe import main
main({modules!a})
"""


def check(
    interpreter: Interpreter,
    variables: Mapping[str, str],
    modules: Sequence[str] = (),
    timeout: float = 120,
) -> list[str]:
    """Returns those of the modules that it has. Raises EnvironmentFailed if it is unusable."""
    python = interpreter.executable
    try:
        done = subprocess.run(
            interpreter.command(_PROBE.format(modules=list(modules))),
            env=interpreter.variables(variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
    except OSError as error:
        raise EnvironmentFailed(f"cannot run {python}: {error.strerror}; check `python`") from None
    except subprocess.TimeoutExpired:
        raise EnvironmentFailed(
            f"{python} did not start within {timeout:g} s; if it is only slow, raise "
            "--import-timeout"
        ) from None
    _, reported, found = done.stdout.decode(errors="replace").rpartition(FOUND)
    if reported:
        return found.partition("\n")[0].split()
    causes = (
        [] if done.returncode == 1 and done.stderr else [f"it {describe_exit(done.returncode)}"]
    )
    causes.append(quoted(done.stderr) or "check that it is a working Python")
    raise EnvironmentFailed(f"{python} cannot run blocks: {'; '.join(causes)}")
