"""Compares the Java client with the release, using japicmp.

The stubs in `blockhost.v1` are left out, since each build generates them from the checked proto.
"""

import tempfile
from pathlib import Path

from tests.clients.drivers import CLIENTS
from tests.release.facts import BASELINE
from tests.release.tools import TOOLS, complaints, install, succeed

RELEASED = BASELINE / "java.jar"


def classpath():
    install("build", CLIENTS / "java")
    return (CLIENTS / "java/target/classpath").read_text().strip()


def write_jar(tree, jar):
    sources = (tree / "clients/java/src/main/java").rglob("*.java")
    with tempfile.TemporaryDirectory() as classes:
        succeed("javac", "--release=17", "-g:none", "-cp", classpath(), "-d", classes, *sources)
        # With a fixed date, the same classes give the same file.
        options = ["--create", "--no-manifest", "--date=2026-01-01T00:00:00Z"]
        succeed("jar", *options, "--file", jar, "-C", classes, ".")


def record(tree):
    write_jar(tree, RELEASED)


def breaks(tree):
    install("japicmp")
    with tempfile.TemporaryDirectory() as folder:
        write_jar(tree, today := Path(folder, "today.jar"))
        return complaints(
            *("java", "-jar", TOOLS / "japicmp.jar", "--old", RELEASED, "--new", today),
            *("--old-classpath", classpath(), "--new-classpath", classpath()),
            "--only-incompatible",
            "--error-on-binary-incompatibility",
            "--error-on-source-incompatibility",
        )
