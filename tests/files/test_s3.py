"""The S3 store, against a SeaweedFS that the tests start on loopback."""

import contextlib
import json
import os
import random
import socket
import subprocess
import uuid

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from blockhost.client import Client
from blockhost.storage.files import s3
from blockhost.storage.files.errors import BadFile, FileError
from tests.support.files import UNKNOWN, failed, on_disk, read, refused, serving
from tests.support.host import cli, wait_for
from tests.support.pages import ROOT

pytestmark = pytest.mark.toolchains

KEY, SECRET = "test-key", "test-secret-of-the-store"
LARGE = 33 * 2**20 + 1


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def variables(port, secret=SECRET):
    """Settings that keep boto3 away from this machine's own AWS account."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A boto3 client of a server that has the bucket `files`. It has the server's `port`."""
    folder = tmp_path_factory.mktemp("seaweed")
    user = {"name": "host", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    identities = [{**user, "actions": ["Admin", "Read", "Write", "List"]}]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = free_ports(len(names))
    command = [ROOT / ".tools/seaweedfs/bin/weed", "server", "-s3", "-dir=.", "-s3.config=s3.json"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    command += ["-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"]
    command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    with (
        pytest.MonkeyPatch.context() as patch,
        open(folder / "log", "wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            for name, value in variables(ports[0]).items():
                patch.setenv(name, value)
            client = boto3.Session().client("s3", config=Config(retries={"total_max_attempts": 1}))
            client.port = ports[0]

            def is_ready():
                assert process.poll() is None, (folder / "log").read_text()
                with contextlib.suppress(BotoCoreError, ClientError):
                    client.create_bucket(Bucket="files")
                with contextlib.suppress(BotoCoreError, ClientError):
                    return client.put_object(Bucket="files", Key="ready", Body=bytes(100_000))

            wait_for(is_ready, 90, "SeaweedFS")
            yield client
        finally:
            process.kill()


@pytest.fixture
def prefix():
    return f"some/{uuid.uuid4().hex}"


def keys(server, prefix):
    found = server.list_objects_v2(Bucket="files", Prefix=prefix + "/").get("Contents", [])
    return sorted(item["Key"].rpartition("/")[2] for item in found)


def test_replicas_share_files_and_blocks_see_nothing_of_s3(server, prefix, tmp_path):
    flag, data = f"--file-store=s3://files/{prefix}/", random.Random(0).randbytes(LARGE)
    with serving(tmp_path / "a", flag) as a, serving(tmp_path / "b", flag) as b:
        info = a.client.put_file(data, name="é/../b.bin")
        assert keys(server, prefix) == [info.ref, info.ref + ".json"]
        pins = b.client.run("Inspect", {"file": info, "do": "pass"}).pins
        assert (pins["facts"][0]["name"], pins["facts"][0]["sha256"]) == (info.name, info.sha256)
        b.client.delete_file(info)
        assert read(a.client, pins["file"][0]) == data
        assert info.ref in refused("NOT_FOUND", read, a.client, info)
        refused("NOT_FOUND", a.client.delete_file, info)
        assert UNKNOWN in failed("INVALID_INPUT", a.client, "Inspect", {"file": UNKNOWN}).message
        made = a.client.run("Make", {"do": "bytes", "size": 0}).pins["file"][0]
        assert read(b.client, made) == b""
        seen = a.client.run("Surroundings").pins
        assert not {"boto3", "botocore", "grpc"} & set(seen["modules"][0])
        assert "AWS" not in json.dumps(seen["variables"]) and SECRET not in a.log()
        wait_for(lambda: on_disk(tmp_path) == [])
        assert "could not remove" not in a.log() + b.log()


def test_one_replica_does_not_expire_what_another_holds(server, prefix, tmp_path):
    flags, gate = (f"--file-store=s3://files/{prefix}", "--file-ttl=2"), tmp_path / "gate"
    server.put_object(Bucket="files", Key=f"{prefix}/bhfile_not-ours", Body=b"x")
    with serving(tmp_path / "a", *flags) as a, serving(tmp_path / "b", *flags) as b:
        held = a.client.put_file(b"held")
        outputs = iter(a.client.stream("Inspect", {"file": held, "gate": str(gate)}))
        next(outputs)
        for _ in range(2):
            unused = b.client.put_file(b"unused")
            wait_for(lambda ref=unused.ref: ref not in keys(server, prefix))
        assert held.ref in keys(server, prefix)
        gate.touch()
        list(outputs)
        wait_for(lambda: keys(server, prefix) == ["bhfile_not-ours"])


def test_the_quota_counts_what_is_in_the_bucket(server, prefix, tmp_path):
    flags = (f"--file-store=s3://files/{prefix}", "--max-file-storage=10")
    with serving(tmp_path, *flags) as host:
        kept = host.client.put_file(bytes(6))
    with serving(tmp_path, *flags) as host:
        refused("RESOURCE_EXHAUSTED", host.client.put_file, bytes(5))
        assert read(host.client, kept) == bytes(6)


def test_an_upload_in_parts_that_is_stopped_leaves_no_parts(server, prefix, tmp_path, monkeypatch):
    def uploads():
        return server.list_multipart_uploads(Bucket="files", Prefix=prefix).get("Uploads", [])

    def stop():
        raise BadFile("cancelled")

    (staged := tmp_path / "staged").write_bytes(bytes(LARGE))
    backend = s3.S3Backend(f"s3://files/{prefix}")
    with pytest.raises(FileError):
        backend.put(UNKNOWN, staged, stop)
    assert (keys(server, prefix), uploads()) == ([], [])
    where = {"Bucket": "files", "Key": f"{prefix}/{UNKNOWN}"}
    begun = server.create_multipart_upload(**where)
    server.upload_part(**where, UploadId=begun["UploadId"], PartNumber=1, Body=b"x")
    backend.tidy()
    assert len(uploads()) == 1
    monkeypatch.setattr(s3, "_ABANDONED_SECONDS", -10)
    s3.S3Backend(f"s3://files/{prefix}").tidy()
    assert uploads() == []


@pytest.mark.parametrize("fault", ["wrong secret", "down"])
def test_a_store_that_fails_costs_only_files(server, tmp_path, fault):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = (
            variables(closed.getsockname()[1]) if fault == "down" else variables(server.port, "no")
        )
        with serving(tmp_path, "--file-store=s3://files", env=env) as host:
            assert "--file-store" in refused("UNAVAILABLE", host.client.put_file, b"x")
            refused("UNAVAILABLE", read, host.client, UNKNOWN)
            error = failed("INTERNAL", host.client, "Inspect", {"file": UNKNOWN})
            assert (error.retryable, error.block_started) == (True, False)
            assert host.client.run("Inspect", {"file": "data:,x"}).pins["facts"]
            warning = "could not remove expired files: the host cannot use its --file-store"
            wait_for(lambda: on_disk(tmp_path) == [] and warning in host.log())


def test_without_the_extra_the_host_names_it(tmp_path):
    (tmp_path / "boto3.py").write_text("raise ImportError(name='boto3')")
    done = cli("serve", "--file-store=s3://files", env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 2 and "blockhost[s3]" in done.stderr


def test_a_file_belongs_to_its_caller_on_every_replica(server, prefix, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"token-{name}")
    (tmp_path / "host.toml").write_text('callers = {a.token_file = "a", b.token_file = "b"}')
    flags = (f"--file-store=s3://files/{prefix}", f"--config={tmp_path}/host.toml")
    with (
        serving(tmp_path / "one", *flags) as one,
        serving(tmp_path / "two", *flags) as two,
        Client(one.address, token="token-a") as uploader,
        Client(two.address, token="token-a") as owner,
        Client(two.address, token="token-b") as other,
    ):
        info = uploader.put_file(b"mine")
        for ref in (info, owner.run("Inspect", {"file": info, "do": "pass"}).pins["file"][0]):
            refused("NOT_FOUND", read, other, ref)
            refused("NOT_FOUND", other.delete_file, ref)
            assert read(owner, ref) == b"mine"
            owner.delete_file(ref)
