"""Records a release, so that the tests in this folder hold later versions to it.

Usage: python -m tests.release.record NAME [COMMIT]. Without COMMIT it records the working tree.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from tests.release import command_line, go_api, java_api, python_api, typescript_api
from tests.release.facts import BLOCKS, CONFIG, SAMPLES, using, write_baseline
from tests.release.outputs import Tour, unvisited
from tests.release.tools import TOOLS, install, succeed
from tests.support.host import cli
from tests.support.pages import ROOT


def record_python(tree):
    commands, tour = command_line.describe(tree), Tour.take(tree)
    if missed := unvisited(commands, tour.json):
        sys.exit(f"Add these commands to the tour in tests/release/outputs.py: {missed}")
    write_baseline("python.txt", python_api.describe(tree, python_api.documented_modules(tree)))
    write_baseline("commands.txt", commands)
    write_baseline("json.txt", tour.json)
    write_baseline("metrics.txt", tour.metrics)


def record_proto(tree):
    install("buf")
    buf, baseline = TOOLS / "node_modules/.bin/buf", ROOT / "proto/baseline.binpb"
    succeed(buf, "build", tree / "proto", "--exclude-source-info", "-o", baseline)


def record_samples(tree, folder):
    folder.mkdir(parents=True)
    shutil.copy(tree / CONFIG.relative_to(ROOT), folder)
    for command in (
        "schema export --out=export.json",
        "generate --lang=go --out=go --package=blocks",
        "generate --lang=typescript --out=typescript",
    ):
        done = cli(*command.split(), BLOCKS, env=using(tree), cwd=folder)
        if done.returncode:
            sys.exit(done.stderr)


def main(name, commit=None):
    if not re.fullmatch(r"\w[\w.+-]*", name):
        sys.exit("Give the release a name, as in `make record-release NAME=0.2.0`.")
    if (SAMPLES / name).exists():
        sys.exit(f"The release {name} is recorded already. Choose another name.")
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder) if commit else ROOT
        if commit:
            succeed("git", "archive", "-o", tree / "release.tar", commit, cwd=ROOT)
            succeed("tar", "-xf", "release.tar", cwd=tree)
        record_python(tree)
        record_proto(tree)
        for client in (go_api, java_api, typescript_api):
            client.record(tree)
        record_samples(tree, SAMPLES / name)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
