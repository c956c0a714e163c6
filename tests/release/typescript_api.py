"""Compares the TypeScript client's declarations with the release's, using the compiler."""

import json
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.clients.drivers import CLIENTS
from tests.release.facts import BASELINE, HERE
from tests.release.tools import complaints, install, succeed

RELEASED = BASELINE / "typescript"
LIBRARIES = CLIENTS / "typescript/node_modules"
COMPILER = LIBRARIES / ".bin/tsc"


@contextmanager
def declarations(tree):
    """Yields the tree's client as a package of declarations, in a folder that has its libraries."""
    install("install", CLIENTS / "typescript")
    with tempfile.TemporaryDirectory() as folder:
        package, client = Path(folder, "today"), tree / "clients/typescript"
        Path(folder, "node_modules").symlink_to(LIBRARIES)
        shutil.copytree(client / "src", package / "src")
        for name in ("package.json", "tsconfig.json"):
            shutil.copy(client / name, package)
        succeed(COMPILER, "--emitDeclarationOnly", "--removeComments", cwd=package)
        yield package


def record(tree):
    """Keeps the declaration files that a program can reach from the package's entry points."""
    with declarations(tree) as package:
        manifest = json.loads((package / "package.json").read_text(encoding="utf-8"))
        shutil.rmtree(RELEASED, ignore_errors=True)
        waiting = [package / path for path in manifest["exports"].values() if path.endswith(".js")]
        while waiting:
            source = waiting.pop().resolve().with_suffix(".d.ts")
            target = RELEASED / source.relative_to(package.resolve())
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target)
                imports = re.findall(r'"(\.[^"]*\.js)"', source.read_text(encoding="utf-8"))
                waiting += [source.parent / path for path in imports]
    kept = {key: manifest[key] for key in ("name", "type", "exports")}
    (RELEASED / "package.json").write_text(json.dumps(kept, indent=2) + "\n", encoding="utf-8")


def breaks(tree):
    with declarations(tree) as today:
        released = shutil.copytree(RELEASED, today.parent / "released")
        script = shutil.copy(HERE / "probes/typescript_api.mjs", today.parent)
        return complaints("node", script, released, today, cwd=today.parent)


def binding_breaks(sample, tree):
    """Compiles a release's generated bindings in a project that uses the tree's client."""
    with declarations(tree) as client:
        project = shutil.copytree(sample / "typescript", client.parent / "project")
        (project / "package.json").write_text('{"type": "module"}')
        (project / "node_modules").mkdir()
        (project / "node_modules/blockhost-client").symlink_to(client)
        flags = "--noEmit --strict --exactOptionalPropertyTypes --skipLibCheck --module nodenext"
        return complaints(COMPILER, *flags.split(), *project.glob("*.ts"), cwd=project)
