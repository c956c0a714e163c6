"""Reads the examples out of a page of the manual, and runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# What the pages call the host. A test replaces it with the address of its own.
DOCUMENTED_ADDRESS = "127.0.0.1:50051"

TABLE_EXAMPLE_OUTPUT = """\
columns ["city","people"]
row {"city":"Oslo","people":"717710"}
row {"city":"Bergen","people":"291940"}
count 2
"""


def fenced(page, language):
    """The page's examples in this language. A relative path starts at the root."""
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert blocks, f"{page} has no {language} example"
    return blocks


def split_transcript(transcript):
    """Returns the commands of a `console` example, and what it shows them to print."""
    lines = transcript.splitlines(keepends=True)
    script = "".join(line[2:] for line in lines if line.startswith("$ "))
    return script, "".join(line for line in lines if not line.startswith("$ "))


def run_script(script, folder, *, tools=(), env=os.environ, status=0):
    """Runs shell commands with `blockhost` and the folders in `tools` on PATH."""
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, *tools, os.environ["PATH"]]))
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env={**env, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done
