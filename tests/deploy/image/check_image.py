"""`make image-test`. The file's name keeps it out of the other test runs: it takes minutes."""

import contextlib
import hmac
import json
import re
import tempfile
from pathlib import Path

import grpc
import pytest

from blockhost.v1 import blockhost_pb2_grpc as rpc
from tests.deploy.image import engines
from tests.deploy.mounted import AUTHORIZATION, SIGNING_KEY, write_secrets
from tests.support.host import Result, frames_of, request, wait_for

pytestmark = pytest.mark.timeout(1800)

STARTER, OWN = "localhost/blockhost-test:starter", "localhost/blockhost-test:own"
SEVERAL = "localhost/blockhost-test:environments"
SETTINGS = {
    "BLOCKHOST_TOKEN_FILE": "/secrets/token",
    "BLOCKHOST_VAULT": "/secrets/secrets.vault",
    "BLOCKHOST_KEY_FILE": "/secrets/vault.key",
    "BLOCKHOST_STRICT": "1",
}


@pytest.fixture(scope="module")
def engine():
    with contextlib.closing(engines.choose()) as engine:
        engine.build(STARTER)
        engine.build(OWN, "--build-context", f"blocks={Path(__file__).parent / 'blocks'}")
        project = f"blocks={Path(__file__).parent / 'environments'}"
        engine.build(SEVERAL, "--build-context", project, "--build-arg=CONFIG=blockhost.toml")
        yield engine


@pytest.fixture(scope="module")
def secrets():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_secrets(folder)
        for path in (folder, *folder.iterdir()):
            path.chmod(0o755)
        yield folder


@contextlib.contextmanager
def serving(engine, tag, secrets, **options):
    with engine.run(tag, secrets, SETTINGS, **options) as container:
        line = container.process.stdout.readline()
        assert line, container.log()
        container.ready = json.loads(line)
        with grpc.insecure_channel(container.address, [("grpc.enable_http_proxy", 0)]) as channel:
            container.stub = rpc.BlockServiceStub(channel)
            yield container


@pytest.fixture(scope="module")
def starter(engine, secrets):
    with serving(engine, STARTER, secrets) as container:
        yield container


@pytest.fixture(scope="module")
def own(engine, secrets):
    with serving(engine, OWN, secrets) as container:
        yield container


def start(container, block, data=None, metadata=AUTHORIZATION, **fields):
    return frames_of(container.stub.Run(request(block, data, **fields), 60, metadata))


def run(*args, **options):
    return Result.of(start(*args, **options))


def test_a_starter_block_signs_with_a_key_from_the_vault(starter):
    signed = run(
        starter, "HmacSignBlock", {"message": "hi"}, credentials={"credentials": "signing"}
    )
    assert signed.values == [hmac.new(SIGNING_KEY.encode(), b"hi", "sha256").hexdigest()]


def test_a_keyed_run_needs_no_writable_folder(starter):
    first, again = (
        run(starter, "TextStatisticsBlock", {"text": "a b"}, idempotency_key="k") for _ in range(2)
    )
    assert first.values == [2, 3, 1]
    assert (again.run_id, again.values) == (first.run_id, first.values)


def test_a_call_needs_the_token(starter):
    with pytest.raises(grpc.RpcError) as refusal:
        run(starter, "TextStatisticsBlock", {"text": ""}, metadata=())
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_it_does_not_start_open_to_everyone(engine, secrets):
    with engine.run(STARTER, secrets, {}) as container:
        assert container.process.wait(60) == 2
        assert "--token-file" in container.log()


def test_the_health_check_passes_only_while_a_host_serves(engine, starter):
    kind, *check = engine.config(STARTER)["Healthcheck"]["Test"]
    assert (kind, starter.exec(*check).returncode) == ("CMD", 0)
    assert starter.exec("env", "BLOCKHOST_LISTEN=unix:/absent.sock", *check).returncode == 1


def test_the_installed_versions_are_those_of_the_lock(starter):
    lock = (engines.ROOT / "requirements.lock").read_text()
    frozen = starter.exec("pip", "freeze").stdout.lower().replace("_", "-")
    installed, locked = (set(re.findall(r"^\S+==\S+", text, re.M)) for text in (frozen, lock))
    assert installed and installed <= locked


def test_nothing_is_compiled_at_start(starter):
    imports = "import blockhost.server.lifecycle, blockhost.worker.main, blockhost.sdk.http.client"
    imports += ", blockhost.storage.runs.postgres"
    traced = starter.exec("python", "-v", "-c", imports)
    assert traced.returncode == 0, traced.stderr
    loaded = re.findall(r"^# code object from '?(.*?)'?$", traced.stderr, re.M)
    assert loaded and [path for path in loaded if not path.endswith(".pyc")] == []


def test_own_blocks_run_with_their_requirements_and_no_privileges(own):
    assert own.ready["blocks"] == 3
    assert run(own, "Surroundings").values == [
        {
            "user": [65532, "blockhost"],
            "has_home": False,
            "writable": [],
            "first_process": ["/opt/blockhost/bin/blockhost", "serve"],
            "versions": ["1.17.0", "1.0.1"],
        }
    ]


def test_several_environments_are_served_from_a_read_only_root_without_uv(engine, secrets):
    with serving(engine, SEVERAL, secrets) as container:
        assert container.ready["blocks"] == 3
        reports = [run(container, block).values for block in ("Plain", "OldNumpy", "NewNumpy")]
        assert reports == [
            [{"numpy": None, "has_grpc": True}],
            [{"numpy": "1", "has_grpc": False}],
            [{"numpy": "2", "has_grpc": False}],
        ]
        assert container.exec("sh", "-c", "command -v uv").returncode != 0
        assert "building" not in container.log()


def test_only_a_block_that_needs_scratch_space_fails(own):
    message = run(own, "KeepFile").error.message
    assert "Read-only file system" in message and "--scratch-dir" in message
    assert run(own, "Surroundings").code == "DONE"


@pytest.mark.parametrize("user", [None, "12345:12345"])
def test_that_block_works_once_tmp_is_mounted_and_for_any_user(engine, secrets, user):
    with serving(engine, OWN, secrets, scratch=True, user=user) as container:
        assert run(container, "KeepFile").values == [{"uri": "data:text/plain;base64,aGk="}]


def test_orphans_are_reaped(own):
    orphan = int(own.exec("sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!").stdout)
    assert "\nPPid:\t1\n" in own.exec("cat", f"/proc/{orphan}/status").stdout
    own.exec("sh", "-c", f"kill {orphan}")
    # A zombie would keep its entry.
    wait_for(lambda: own.exec("test", "-e", f"/proc/{orphan}").returncode == 1)


@pytest.mark.parametrize("signal", ["TERM", "INT"])
def test_a_signal_lets_a_run_finish_and_ends_the_container(engine, secrets, signal):
    with serving(engine, OWN, secrets) as container:
        frames = start(container, "Slow")
        first = [next(frames), next(frames)]
        container.signal(signal)
        result = Result.of([*first, *frames])
        assert (result.code, result.values) == ("DONE", [{"at": "start"}, {"at": "end"}])
        assert container.process.wait(60) == 0
