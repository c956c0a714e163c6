"""Reads and writes baselines, and runs probes against a source tree.

A baseline is a text file with one line, `NAME: FACT`, for each thing that a release offers.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
BASELINE = HERE / "baseline"
BLOCKS = HERE / "blocks"
CONFIG = HERE / "config.toml"
SAMPLES = HERE / "samples"
RELEASES = sorted(path.name for path in SAMPLES.glob("*/") if path.is_dir())


def read_baseline(name):
    lines = (BASELINE / name).read_text(encoding="utf-8").splitlines()
    return dict(line.split(": ", 1) for line in lines)


def write_baseline(name, facts):
    text = "".join(f"{key}: {fact}\n" for key, fact in facts.items())
    (BASELINE / name).write_text(text, encoding="utf-8")


def using(tree):
    """Returns the variables under which Python imports blockhost from this source tree."""
    return {"PYTHONPATH": str(tree)}


def probe(tree, script, *args):
    """Runs one of the scripts in `probes` against a source tree, and returns its facts."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-P", HERE / "probes" / script, *args],
            env=os.environ | using(tree),
            cwd=folder,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def removals(released, today):
    """Names what is gone. The parts of something that is gone are not named again."""
    gone = []
    for name in released:
        if name not in today and not name.startswith(tuple(g + s for g in gone for s in ". [{")):
            gone.append(name)
    return [f"{name} was removed" for name in gone]


def assert_unbroken(breaks):
    advice = "This breaks programs written against the release (see docs/compatibility.md):"
    assert not breaks, "\n  ".join([advice, *breaks])
