"""Builds a virtual environment from a requirements file with uv, or finds the one built before.

A folder is named for a hash of all that went into it, and never changes once it is complete. So
hosts can share it, and a host that finds it complete writes nothing.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from blockhost.environments import requirements
from blockhost.environments.checking import check
from blockhost.environments.dependencies import ESSENTIAL, FOR_HELPERS
from blockhost.environments.errors import EnvironmentFailed, quoted
from blockhost.model.config_file import EnvironmentSpec
from blockhost.process.environment import worker_environment
from blockhost.process.exits import describe_exit
from blockhost.process.interpreter import OWN_INTERPRETER, Interpreter

_WORKER_REQUIREMENTS = "".join(f"{each}\n" for each in (*ESSENTIAL, *FOR_HELPERS))
# The host supplies blockhost. Installing it would bring grpcio and protobuf along.
_WITHOUT_BLOCKHOST = 'blockhost; sys_platform == "none"\n'
_COMPLETE = "blockhost-complete"
_LOCK_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Builder:
    env_dir: Path | None
    announce: Callable[[str], None]
    """Is told when something slow begins."""
    timeout: float = 900.0
    """For one environment, including the wait for another process that is building it."""

    def interpreter_for(self, spec: EnvironmentSpec) -> Interpreter:
        """Returns the environment's Python, after building the environment if that is needed."""
        if spec.requirements:
            return self._built(spec)
        if not spec.python:
            return OWN_INTERPRETER
        found = spec.python if os.path.isabs(spec.python) else shutil.which(spec.python)
        if not found:
            raise EnvironmentFailed(f'there is no "{spec.python}" on PATH; check `python`')
        return Interpreter(os.path.abspath(found), is_own=False)

    def _built(self, spec: EnvironmentSpec) -> Interpreter:
        folder = (self.env_dir or _default_env_dir()).absolute() / _folder_name(spec)
        interpreter = Interpreter(str(folder / "bin/python"), is_own=False)

        def is_complete() -> bool:
            # The Python that it links to may have been removed since.
            return os.path.exists(folder / _COMPLETE) and os.path.exists(interpreter.executable)

        if is_complete():
            return interpreter
        deadline = time.monotonic() + self.timeout
        self.announce(f'building environment "{spec.name}" in {folder}')
        try:
            with _locked(Path(f"{folder}.lock"), deadline) as lock:
                if not is_complete():
                    _build(spec, folder, interpreter, _Uv(spec, lock, deadline))
        except (TimeoutError, subprocess.TimeoutExpired):
            raise EnvironmentFailed(
                f"it was not built within {self.timeout:g} s; run `blockhost env build` first"
            ) from None
        except OSError as error:
            raise EnvironmentFailed(
                f"cannot build it in {folder}: {error.strerror}; give a writable --env-dir, or "
                "run `blockhost env build` ahead of time"
            ) from None
        return interpreter


def compile_blockhost(interpreter: Interpreter, variables: Mapping[str, str]) -> None:
    """Stores blockhost's bytecode for that Python's version, if the installation is writable.

    On a read-only root, another version of Python would otherwise compile it at every start.
    """
    package = Path(__file__).parents[1]
    if not interpreter.is_own and os.access(package, os.W_OK):
        command = [interpreter.executable, "-P", "-m", "compileall", "-qq", str(package)]
        subprocess.run(command, env=interpreter.variables(variables), stdout=subprocess.DEVNULL)


def _default_env_dir() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "blockhost", "environments")


def _folder_name(spec: EnvironmentSpec) -> str:
    python = spec.python or f"{os.path.realpath(sys.executable)} {sys.version_info[:2]}"
    inputs = [requirements.digest(spec.requirements), _WORKER_REQUIREMENTS, python]
    return f"{spec.name}-{hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]}"


@contextlib.contextmanager
def _locked(path: Path, deadline: float) -> Iterator[int]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TimeoutError from None
                time.sleep(_LOCK_POLL_SECONDS)
        yield file.fileno()


class _Uv:
    def __init__(self, spec: EnvironmentSpec, lock: int, deadline: float) -> None:
        self._program = _find_uv()
        self._folder = os.path.dirname(spec.requirements)
        self._lock = lock
        self._deadline = deadline
        others = {name: value for name, value in os.environ.items() if name not in spec.withheld}
        self.variables = worker_environment(others, ["*"])
        self.variables.pop("PYTHONPATH", None)  # uv would take those packages for installed.
        has_cache = {"UV_CACHE_DIR", "XDG_CACHE_HOME"} & self.variables.keys()
        if not (has_cache or os.access(os.path.expanduser("~"), os.W_OK)):
            self.variables["UV_NO_CACHE"] = "1"

    def run(self, purpose: str, *arguments: str | Path) -> None:
        done = subprocess.run(
            [self._program, "--quiet", "--color=never", *arguments],
            cwd=self._folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # If this process is killed, nobody else may build there until uv has ended too.
            pass_fds=[self._lock],
            timeout=min(self._deadline - time.monotonic(), 86400),
        )
        if done.returncode:
            cause = quoted(done.stdout) or f"it {describe_exit(done.returncode)}"
            raise EnvironmentFailed(f"uv could not {purpose}: {cause}")


def _find_uv() -> str:
    with contextlib.suppress(ImportError, FileNotFoundError):
        from uv import find_uv_bin

        return find_uv_bin()
    if found := shutil.which("uv"):
        return os.path.abspath(found)
    raise EnvironmentFailed(
        "building it from `requirements` needs uv; install blockhost with its extra `uv`, or "
        "put uv on PATH"
    )


def _build(spec: EnvironmentSpec, folder: Path, interpreter: Interpreter, uv: _Uv) -> None:
    """Builds in the final folder, because installed scripts hold the path of their Python."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        python = spec.python or sys.executable
        uv.run(f"use the Python {python}", "venv", "--no-project", f"--python={python}", folder)
        (folder / "worker.txt").write_text(_WORKER_REQUIREMENTS)
        (folder / "overrides.txt").write_text(_WITHOUT_BLOCKHOST)
        uv.run(
            f"install {spec.requirements}",
            *("pip", "install", "--compile-bytecode", f"--python={interpreter.executable}"),
            *("--requirement", spec.requirements, "--requirement", folder / "worker.txt"),
            # uv splits the value of this option at spaces, which a URL escapes.
            *("--override", (folder / "overrides.txt").as_uri()),
        )
        check(interpreter, uv.variables)
        if _folder_name(spec) != folder.name:
            raise EnvironmentFailed(f"{spec.requirements} changed during the build; try again")
        (folder / _COMPLETE).touch()
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
