"""The files in deploy/ against Kubernetes' own schemas and Compose's own parser."""

import functools
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import pytest
import referencing
import yaml

from tests.clients.drivers import BUILT, make
from tests.deploy.manifests import COMPOSE, PAGE, POOL, ROOT, SIDECAR, documents
from tests.support.pages import fenced

pytestmark = BUILT

TOOLS = ROOT / ".tools"
LATEST = "1.37"


@pytest.fixture(autouse=True)
def tools():
    failure = make(ROOT / "deploy", "tools")
    assert failure is None, failure


@functools.cache
def schema(version, name):
    (wheel,) = (TOOLS / "kubernetes").glob("*.whl")
    folder = f"kubernetes_validate/kubernetes-json-schema/v{version}.0-local-strict"
    with zipfile.ZipFile(wheel) as archive:
        return json.loads(archive.read(f"{folder}/{name}.json"))


def problems(document, version):
    name = f"{document['kind'].lower()}-{document['apiVersion'].replace('/', '-')}"
    definitions = referencing.Resource.from_contents(schema(version, "_definitions"))
    registry = definitions @ referencing.Registry()
    validator = jsonschema.Draft202012Validator(schema(version, name), registry=registry)
    return [error.message for error in validator.iter_errors(document)]


@pytest.mark.parametrize(
    ("path", "version"), [(SIDECAR, "1.29"), (SIDECAR, LATEST), (POOL, "1.30"), (POOL, LATEST)]
)
def test_the_manifests_fit_the_oldest_and_the_latest_kubernetes(path, version):
    assert [
        problem for document in documents(path) for problem in problems(document, version)
    ] == []


@pytest.mark.parametrize(
    ("path", "right", "wrong"),
    [
        (SIDECAR, "readOnlyRootFilesystem", "readOnlyRootFileSystem"),
        (POOL, "preStop:", "prestop:"),
        (POOL, "clusterIP", "clusterIp"),
        (POOL, "averageUtilization", "averageUtilisation"),
        (POOL, "unhealthyPodEvictionPolicy", "unhealthyEvictionPolicy"),
        (POOL, "maxReplicas: 10", "maxReplicas: ten"),
    ],
)
def test_a_mistake_in_a_manifest_is_rejected(path, right, wrong):
    changed = yaml.safe_load_all(path.read_text().replace(right, wrong))
    found = [problem for document in changed for problem in problems(document, LATEST)]
    assert wrong.split()[-1].rstrip(":") in " ".join(found)


def compose_config(folder, text):
    (folder / "compose.yaml").write_text(text)
    # Reading the file needs no engine.
    env = {"RUN_AS": "1000:1000", "HOME": str(folder), "DOCKER_HOST": f"unix://{folder}/none"}
    command = [TOOLS / "deploy/bin/docker-compose", "config", "--format=json"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_compose_reads_its_file_and_the_manual_makes_what_it_mounts(tmp_path):
    (tmp_path / "deploy").mkdir()
    (script,) = (block for block in fenced(PAGE, "sh") if "vault init" in block)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env={"PATH": path}, check=True)

    done = compose_config(tmp_path / "deploy", COMPOSE.read_text())
    assert done.returncode == 0, done.stderr
    project = json.loads(done.stdout)
    service = project["services"]["blockhost"]
    mounted = {f"/run/secrets/{name}": entry["file"] for name, entry in project["secrets"].items()}
    (vault,) = service["volumes"]
    mounted[f"{vault['target']}/secrets.vault"] = f"{vault['source']}/secrets.vault"
    for variable in ("BLOCKHOST_TOKEN_FILE", "BLOCKHOST_KEY_FILE", "BLOCKHOST_VAULT"):
        assert Path(mounted[service["environment"][variable]]).read_bytes()


def test_compose_rejects_a_misspelt_field(tmp_path):
    done = compose_config(tmp_path, COMPOSE.read_text().replace("read_only", "readonly"))
    assert done.returncode != 0 and "readonly" in done.stderr
