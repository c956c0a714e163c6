"""Calls a function of blockhost in another Python, and passes on the items that it yields."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from blockhost._errors import UserError
from blockhost.process import forking
from blockhost.process.exits import describe_exit
from blockhost.process.interpreter import Interpreter

T = TypeVar("T")

# Named, so that an older Python can read what a newer one wrote.
_PICKLE_PROTOCOL = 5


def items_from(interpreter: Interpreter, work: Callable[[], Iterable[T]]) -> Iterator[T]:
    """Yields what `work()` yields in that Python. The function and its items must be picklable."""
    reader, writer = os.pipe()
    with open(reader, "rb") as answers:
        with open(writer, "wb"):
            process = subprocess.Popen(
                interpreter.command(f"from {__name__} import serve\nserve({writer})"),
                env=interpreter.variables(os.environ),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[writer],
                start_new_session=True,  # Ctrl-C is for this process, which then ends that one.
                bufsize=0,
            )
        try:
            assert process.stdin
            with process.stdin, open(process.stdin.fileno(), "wb", closefd=False) as request:
                pickle.dump(work, request, _PICKLE_PROTOCOL)
            while items := pickle.load(answers):
                yield from items
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            ending = describe_exit(process.wait())
            raise UserError(f"{interpreter.executable} {ending}", "see the lines above") from None
        finally:
            process.kill()
            process.wait()


def serve(fd: int) -> None:
    """The other end. It sends each item in a list of its own, and then an empty list."""
    forking.die_with_parent()
    os.set_inheritable(fd, False)
    with open(fd, "wb") as answers:
        for item in pickle.load(sys.stdin.buffer)():
            pickle.dump([item], answers, _PICKLE_PROTOCOL)
            answers.flush()
        pickle.dump([], answers, _PICKLE_PROTOCOL)
