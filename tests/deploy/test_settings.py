"""What the files in deploy/ tell the host, checked against the host itself."""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import socket
import tempfile
import urllib.request
from pathlib import Path, PurePosixPath
from unittest import mock

import click
import pytest

from blockhost.cli.serve import serve
from tests.deploy import manifests
from tests.deploy.manifests import DEPLOYMENTS, POOL, SIDECAR, documents, host_container, pod_of
from tests.deploy.mounted import AUTHORIZATION, write_secrets
from tests.support.host import Host
from tests.support.pages import fenced
from tests.support.postgres import Postgres, query

each_deployment = pytest.mark.parametrize("deployment", DEPLOYMENTS.values(), ids=DEPLOYMENTS)

# Both are explained under "Sizing" and "Stopping" in docs/deploying.md.
FRONT_MEMORY = 256 * 2**20
EXIT_SECONDS = 13


def settings(deployment):
    known = {parameter.envvar for parameter in serve.params}
    if unknown := set(deployment.env) - known:
        raise click.UsageError(f"serve reads no {unknown}")
    with mock.patch.dict(os.environ, deployment.env, clear=True):
        return serve.make_context("serve", list(deployment.args)).params


@pytest.mark.parametrize(
    "mistake",
    [
        {"args": ["--drain=20"]},
        {"args": ["--worker-memory=lots"]},
        {"env": {"BLOCKHOST_MAX_WORKER": "4"}},
    ],
)
def test_a_setting_that_serve_would_not_take_is_noticed(mistake):
    with pytest.raises(click.UsageError):
        settings(dataclasses.replace(DEPLOYMENTS["pool"], **mistake))


@each_deployment
def test_the_drain_ends_inside_the_grace_period(deployment):
    flags = settings(deployment)
    needed = flags["drain_seconds"] + 2 * flags["kill_grace"] + EXIT_SECONDS
    assert needed <= deployment.grace_seconds


@each_deployment
def test_the_workers_and_the_front_fit_the_memory_limit(deployment):
    flags = settings(deployment)
    front = flags["max_request_memory"] + 4 * flags["max_request_size"] + FRONT_MEMORY
    assert flags["max_workers"] * flags["worker_memory"] + front <= deployment.memory


@contextlib.contextmanager
def hosts_of(deployment, folder, database_port):
    """Yields a function that starts a host. The mounts move into a folder, and all to loopback."""
    write_secrets(folder)
    (folder / "database-password").write_text("the password\n")
    # Not pytest's own folder, whose path can be too long for a unix socket.
    with tempfile.TemporaryDirectory() as root:
        for mount in deployment.mounts:
            Path(root + mount).mkdir(parents=True)
        flags = settings(deployment)
        names = ("vault_path", "key_file", "token_file", "state_password_file")
        for path in filter(None, map(flags.get, names)):
            assert str(PurePosixPath(path).parent) in deployment.mounts
            shutil.copy(folder / path.name, f"{root}{path}")
        Path(root, "blocks").mkdir()
        shutil.copy(manifests.ROOT / "blocks/hmac_sign.py", Path(root, "blocks"))

        def moved(text):
            if text.startswith("--state="):
                local = re.sub(r"@[^/]*", f"@127.0.0.1:{database_port}", text)
                return local.replace("sslmode=require", "sslmode=disable")
            return re.sub(
                r"0\.0\.0\.0:\d+", "127.0.0.1:0", re.sub(r"(^|[=:])/", rf"\1{root}/", text)
            )

        env = {name: moved(value) for name, value in deployment.env.items()}
        args = [*map(moved, deployment.args), "--listen", env["BLOCKHOST_LISTEN"]]
        yield lambda: Host(*args, env=env)


def sign(host, **fields):
    call = {"credentials": {"credentials": "signing"}, "metadata": AUTHORIZATION}
    return host.run("HmacSignBlock", {"message": "hi"}, **call, **fields)


@each_deployment
def test_a_host_serves_with_these_settings_even_without_its_database(deployment, tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with hosts_of(deployment, tmp_path, unanswered.getsockname()[1]) as start, start() as host:
            assert sign(host).code == "DONE"
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for port, path in deployment.probes:
                assert settings(deployment)["admin_listen"] == f"0.0.0.0:{port}"
                with direct.open(f"http://{host.ready['admin']}{path}") as response:
                    assert response.status == 200


@pytest.mark.toolchains
def test_the_replicas_share_keys_in_the_database_that_the_manual_makes(tmp_path):
    (script,) = fenced(manifests.PAGE, "sql")
    with Postgres() as postgres:
        for statement in script.strip().splitlines():
            query(postgres.url("postgres"), statement.replace("blockhost", "replicas"))
        # The test server's own administrator has the name that the manual uses.
        pool = DEPLOYMENTS["pool"]
        args = [arg.replace("/blockhost", "/replicas") for arg in pool.args]
        pool = dataclasses.replace(pool, args=args)
        with hosts_of(pool, tmp_path, postgres.port) as start, start() as one, start() as other:
            first, again = (sign(host, idempotency_key="k") for host in (one, other))
    assert (first.code, again.run_id, again.values) == ("DONE", first.run_id, first.values)


@each_deployment
def test_a_tcp_port_has_a_token(deployment):
    flags = settings(deployment)
    assert flags["token_file"] or all(address.startswith("unix:") for address in flags["listen"])


@pytest.mark.parametrize("path", [SIDECAR, POOL], ids=lambda path: path.stem)
def test_the_pods_are_restricted(path):
    pod = pod_of(path)
    assert pod["securityContext"]["runAsNonRoot"]
    assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    for container in pod.get("initContainers", []) + pod["containers"]:
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }


@pytest.mark.parametrize(("name", "path"), [("sidecar", SIDECAR), ("pool", POOL)])
def test_the_manual_makes_the_secrets_that_the_pods_read(name, path):
    made = re.findall(
        r"create secret generic (\S+) --from-file=\S*/(\S+)", manifests.PAGE.read_text()
    )
    pod = pod_of(path)
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    files = {
        Path(mount["mountPath"], dict(made)[secret["secretName"]])
        for mount in host_container(pod)["volumeMounts"]
        if (secret := volumes[mount["name"]].get("secret"))
    }
    flags = settings(DEPLOYMENTS[name])
    del flags["env_dir"]  # That folder is part of the image.
    assert files == {value for value in flags.values() if isinstance(value, Path)}


def test_the_orchestrator_shares_the_socket_and_nothing_else():
    pod = pod_of(SIDECAR)
    host, (orchestrator,) = host_container(pod), pod["containers"]
    (address,) = settings(DEPLOYMENTS["sidecar"])["listen"]
    (mount,) = orchestrator["volumeMounts"]
    assert host in pod["initContainers"] and host["restartPolicy"] == "Always"
    assert mount in host["volumeMounts"] and address.startswith(f"unix:{mount['mountPath']}/")
    assert manifests.variables(orchestrator) == {"BLOCKHOST_CONNECT": address}


def test_the_parts_of_the_pool_refer_to_each_other():
    deployment, service, autoscaler, budget = documents(POOL)
    labels = deployment["spec"]["template"]["metadata"]["labels"]
    assert service["spec"]["selector"] == labels
    assert deployment["spec"]["selector"] == budget["spec"]["selector"] == {"matchLabels": labels}
    assert autoscaler["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    ports = {port["name"]: port["containerPort"] for port in host_container(pod_of(POOL))["ports"]}
    target = ports[service["spec"]["ports"][0]["targetPort"]]
    assert settings(DEPLOYMENTS["pool"])["listen"] == (f"0.0.0.0:{target}",)


def test_the_manual_shows_the_service_config_that_is_tested():
    (shown,) = fenced(manifests.PAGE, "json")
    source = (manifests.ROOT / "clients/go/client.go").read_text()
    assert json.loads(shown) == json.loads(source.split("`")[1])
