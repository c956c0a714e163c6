"""Follows a client's README in a fresh copy of its sources, as a new user would."""

import os
import shutil

from tests.clients.drivers import CLIENTS
from tests.support.pages import fenced, run_script

# The example prints these in each language. The items of a batch end in any order.
EXAMPLE_LINES = [
    "item one",
    "index 0",
    "item 9007199254740993",
    "index 1",
    "words 4",
    "input 0: 3",
    "input 1: INVALID_INPUT",
    "INVALID_INPUT at /items",
]


def fresh_copy(language, clone):
    """Copies one client and the proto, without what a build has left. Returns the client."""
    built = shutil.ignore_patterns("node_modules", "dist", "build", "target", "*.tgz")
    shutil.copytree(CLIENTS.parent / "proto", clone / "proto")
    return shutil.copytree(CLIENTS / language, clone / "clients" / language, ignore=built)


def readme_code(language, kind, index=0):
    return fenced(CLIENTS / language / "README.md", kind)[index]


def prepare_file_example(folder):
    """Writes what each README's example of files needs, and returns the lines it should print."""
    (folder / "upper.py").write_text(fenced("docs/files.md", "python")[0])
    (folder / "notes.txt").write_text("hello\n")
    return ["upper-notes.txt", "HELLO"]


def shell(script, folder, **variables):
    """Returns the lines that the script printed. It finds `blockhost` on PATH."""
    env = os.environ | {name: str(value) for name, value in variables.items()}
    done = run_script(script, folder, env=env)
    # Debian's Maven writes colour codes even into a pipe.
    return done.stdout.replace("\x1b[0m", "").splitlines()


def assert_example_output(lines):
    assert [*lines[:5], *sorted(lines[5:7]), *lines[7:]] == EXAMPLE_LINES
