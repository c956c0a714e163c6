"""Builds the image and runs it on a read-only root: with Docker, or with no engine at all."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil

from tests.support.host import wait_for

ROOT = Path(__file__).parents[3]
CACHE = ROOT / ".tools/image"

# Run as process 1 of new namespaces, with these four arguments and then the command.
_ENTER = """
root=$1 secrets=$2 scratch=$3 user=$4; shift 4
mount --bind -o ro "$root" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs -o mode=755 dev "$root/dev"
for device in null zero urandom; do cp -a "/dev/$device" "$root/dev"; done
mount --bind -o ro "$secrets" "$root/secrets"
[ -z "$scratch" ] || mount -t tmpfs scratch "$root/tmp"
exec setpriv --no-new-privs chroot --userspec "$user" "$root" "$@"
"""


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def choose():
    name = os.environ.get("ENGINE") or ("docker" if _docker_runs() else "buildah")
    return {"docker": Docker, "buildah": Buildah}[name]()


def _docker_runs():
    found = shutil.which("docker")
    return found and subprocess.run([found, "info"], capture_output=True).returncode == 0


class Container:
    """A started container. `process` ends when it does, and carries its output and status."""

    def __init__(self, command):
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=self._log, text=True
        )

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def exec(self, *command):
        return subprocess.run([*self._exec_prefix(), *command], capture_output=True, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.signal("KILL")
        self.process.communicate()
        self._log.close()


class Docker:
    def build(self, tag, *flags):
        subprocess.run(["docker", "build", "--tag", tag, *flags, ROOT], check=True)

    def config(self, tag):
        return json.loads(output("docker", "image", "inspect", tag))[0]["Config"]

    def run(self, tag, secrets, env, *, scratch=False, user=None):
        flags = [f"--env={name}={value}" for name, value in env.items()]
        flags += ["--volume", f"{secrets}:/secrets:ro", *["--tmpfs=/tmp"] * scratch]
        flags += [f"--user={user}"] if user else []
        return _DockerContainer(tag, flags)

    def close(self):
        """The images stay, as the next build's cache."""


class _DockerContainer(Container):
    def __init__(self, tag, flags):
        self._name = f"blockhost-test-{uuid.uuid4().hex}"
        flags += ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
        flags += ["--rm", "--name", self._name, "--publish=127.0.0.1::50051"]
        super().__init__(["docker", "run", *flags, tag])

    @property
    def address(self):
        return output("docker", "port", self._name, "50051")

    def signal(self, name):
        output("docker", "kill", "--signal", name, self._name)

    def _exec_prefix(self):
        return ["docker", "exec", self._name]


class Buildah:
    """Needs no engine and no image registry. `buildah run` offers neither a read-only root nor
    a process 1 under chroot isolation, so the image's files are run in namespaces made here."""

    def __init__(self):
        missing = [name for name in ("buildah", "debootstrap") if not shutil.which(name)]
        assert not missing, f"start Docker, or install {' and '.join(missing)}"
        assert os.geteuid() == 0, "without Docker, the image test needs root"
        self._storage = Path(tempfile.mkdtemp(prefix="blockhost-image-"))
        self._buildah = ["buildah", "--storage-driver=vfs", f"--root={self._storage}/root"]
        self._buildah.append(f"--runroot={self._storage}/run")
        self._roots = {}
        base = self._ask("from", "scratch")
        self._ask("add", base, _debian(), "/")
        self._ask("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", base)
        self._ask("commit", "--rm", "--quiet", base, "localhost/base")

    def _ask(self, *words):
        return output(*self._buildah, *words)

    def build(self, tag, *flags):
        # The OCI format has no place for a health check.
        words = ["build", "--isolation=chroot", "--format=docker", "--pull-never", "--tag", tag]
        if authorities := ssl.get_default_verify_paths().cafile:
            # The package index may be a mirror that only this machine trusts.
            words.append(f"--volume={authorities}:/etc/ssl/certs/ca-certificates.crt:ro")
        words += ["--build-arg=BASE=localhost/base", *flags, ROOT]
        subprocess.run([*self._buildah, *words], check=True)
        root = self._roots[tag] = Path(self._ask("mount", self._ask("from", "--pull-never", tag)))
        (root / "secrets").mkdir()
        # An engine writes this file for each container.
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n")

    def config(self, tag):
        return json.loads(self._ask("inspect", "--type=image", tag))["Docker"]["config"]

    def run(self, tag, secrets, env, *, scratch=False, user=None):
        config = self.config(tag) | ({"User": user} if user else {})
        return _Namespaces(self._roots[tag], config, secrets, env, scratch)

    def close(self):
        shutil.rmtree(self._storage)


def _debian():
    folder = CACHE / "debian"
    if not (CACHE / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        packages = "--include=python3,python3-venv,ca-certificates"
        subprocess.run(
            ["debootstrap", "--variant=minbase", packages, "bookworm", folder], check=True
        )
        shutil.rmtree(folder / "var/cache/apt")
        # As in Python's slim images, which the Dockerfile has to make up for.
        for bytecode in list((folder / "usr/lib").rglob("__pycache__")):
            shutil.rmtree(bytecode)
        (CACHE / "ready").touch()
    return folder


class _Namespaces(Container):
    def __init__(self, root, config, secrets, env, scratch):
        self._user = config["User"]
        self._env = [*config["Env"], *(f"{name}={value}" for name, value in env.items())]
        if "BLOCKHOST_TOKEN_FILE" in env:
            # The network is the machine's, so this stands in for a published port.
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.address = f"127.0.0.1:{free.getsockname()[1]}"
            self._env.append(f"BLOCKHOST_LISTEN={self.address}")
        unshare = ["unshare", "--mount", "--pid", "--fork", "sh", "-ec", _ENTER, "enter"]
        command = ["env", "-i", *self._env, *config["Entrypoint"], *config["Cmd"]]
        super().__init__([*unshare, root, secrets, "yes" * scratch, self._user, *command])

    def _first_process(self):
        return wait_for(psutil.Process(self.process.pid).children)[0].pid

    def signal(self, name):
        output("sh", "-c", f"kill -{name} {self._first_process()}")

    def _exec_prefix(self):
        user, group = self._user.split(":")
        enter = ["nsenter", f"--target={self._first_process()}", "--mount", "--pid", "--root", "-w"]
        return [*enter, f"--setuid={user}", f"--setgid={group}", "env", "-i", *self._env]
