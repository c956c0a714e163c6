"""Compares the Go client with the release, using apidiff."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from tests.release.facts import BASELINE
from tests.release.tools import TOOLS, complaints, install, succeed

APIDIFF = TOOLS / "apidiff"
RELEASED = BASELINE / "go.apidiff"
# gRPC's generator adds a method to this interface for each new RPC.
NEW_RPC = re.compile(r"- \./blockhostv1\.BlockServiceClient\.\w+: added")


def record(tree):
    install("apidiff")
    with tempfile.TemporaryDirectory() as folder:
        programs = shutil.ignore_patterns("example", "driver")
        module = shutil.copytree(tree / "clients/go", Path(folder, "go"), ignore=programs)
        # The baseline names its source files, and should not say where they were.
        env = os.environ | {"GOFLAGS": "-trimpath"}
        succeed(APIDIFF, "-m", "-w", RELEASED, "blockhost", cwd=module, env=env)


def breaks(tree):
    install("apidiff")
    module = tree / "clients/go"
    report = succeed(APIDIFF, "-m", "-incompatible", RELEASED, "blockhost", cwd=module)
    # apidiff exits with 0 whatever it finds, and starts each finding with a dash.
    findings = [line for line in report.splitlines() if line.startswith("- ")]
    return [line.removeprefix("- ") for line in findings if not NEW_RPC.fullmatch(line)]


def binding_breaks(sample, tree):
    """Compiles a release's generated bindings in a module that uses the tree's client."""
    client = tree / "clients/go"
    with tempfile.TemporaryDirectory() as folder:
        module = shutil.copytree(sample / "go", Path(folder, "go"))
        succeed("go", "mod", "init", "released", cwd=module)
        succeed("go", "mod", "edit", f"-replace=blockhost={client}", cwd=module)
        shutil.copy(client / "go.sum", module)
        return complaints("go", "build", "-mod=mod", ".", cwd=module)
