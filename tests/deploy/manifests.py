"""Reads from each file in deploy/ how it would run the host."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import yaml

from blockhost.cli.parameters import DURATION, SIZE

ROOT = Path(__file__).parents[2]
COMPOSE = ROOT / "deploy/compose.yaml"
SIDECAR = ROOT / "deploy/kubernetes/sidecar.yaml"
POOL = ROOT / "deploy/kubernetes/pool.yaml"
PAGE = ROOT / "docs/deploying.md"


@dataclass
class Deployment:
    args: list[str]
    env: dict[str, str]
    grace_seconds: float
    """From the host's SIGTERM to its SIGKILL."""
    memory: int
    """What the limit leaves for processes."""
    mounts: list[str]
    probes: list[tuple[int, str]]


def documents(path):
    return list(yaml.safe_load_all(path.read_text()))


def pod_of(path):
    spec = documents(path)[0]["spec"]
    return spec["template"]["spec"] if "template" in spec else spec


def host_container(pod):
    (host,) = (
        c for c in pod.get("initContainers", []) + pod["containers"] if c["name"] == "blockhost"
    )
    return host


def variables(container):
    return {entry["name"]: entry["value"] for entry in container.get("env", [])}


def _image_variables():
    """Returns those of the image that is built with no CONFIG argument."""
    text = re.sub(r"\$\{CONFIG:\+.*?\}", "", (ROOT / "Dockerfile").read_text())
    lines = re.findall(r"^ENV (.*)", text, re.MULTILINE)
    pairs = (word.split("=", 1) for line in lines for word in shlex.split(line))
    return {name: value for name, value in pairs if name.startswith("BLOCKHOST_")}


def _kubernetes(path, others_seconds=0):
    pod = pod_of(path)
    host = host_container(pod)
    assert host["args"][0] == "serve"
    pause = host["lifecycle"]["preStop"]["sleep"]["seconds"] if "lifecycle" in host else 0
    ports = {port["name"]: port["containerPort"] for port in host["ports"]}
    gets = [host[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")]
    return Deployment(
        args=host["args"][1:],
        env=_image_variables() | variables(host),
        grace_seconds=pod["terminationGracePeriodSeconds"] - pause - others_seconds,
        memory=SIZE(host["resources"]["limits"]["memory"]),
        mounts=[mount["mountPath"] for mount in host["volumeMounts"]],
        probes=[(ports[get["port"]], get["path"]) for get in gets],
    )


def _compose():
    service = documents(COMPOSE)[0]["services"]["blockhost"]
    scratch, scratch_size = service["tmpfs"][0].split(":size=")
    volumes = [volume.split(":")[1] for volume in service["volumes"]]
    return Deployment(
        args=[],
        env=_image_variables() | service["environment"],
        grace_seconds=DURATION(service["stop_grace_period"]),
        # To Docker, "m" is MiB.
        memory=SIZE(service["mem_limit"] + "i") - SIZE(scratch_size + "i"),
        mounts=["/run/secrets", scratch, *volumes],
        probes=[],
    )


DEPLOYMENTS = {
    "compose": _compose(),
    # The orchestrator stops first, out of the same grace period.
    "sidecar": _kubernetes(SIDECAR, others_seconds=20),
    "pool": _kubernetes(POOL),
}
