"""Environments that uv builds from a package index."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.environments.kit import ask, listing, write_block, write_config
from tests.support.host import Host, cli, wait_for
from tests.support.pages import fenced, run_script
from tests.support.probes import Running, is_dead, is_serving, refusal

pytestmark = [pytest.mark.toolchains, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]
NEWEST = re.search(r"NEWEST_PYTHON := (\S+)", (ROOT / "Makefile").read_text())[1]
NEWEST_PROGRAMS = ROOT / f".tools/python{NEWEST}/bin"
VERSIONS = "['%d.%d' % sys.version_info[:2], numpy.__version__[0], int(numpy.arange(5).sum())]"


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOCKHOST_ENV_DIR", str(tmp_path / "built environments"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("PATH", os.environ["PATH"] + os.pathsep + str(NEWEST_PROGRAMS))


def environment(root, name, requirements, imports="", **keys):
    write_block(root / name, name.title(), imports)
    (root / name / "requirements.txt").write_text(requirements)
    return {"requirements": f"{name}/requirements.txt", **keys}


def test_numpy_1_and_2_on_two_pythons_in_one_host_beside_environments_that_fail(tmp_path):
    assert sys.version_info < (3, 13), "numpy 1 has no wheels for this Python"
    config = write_config(
        tmp_path,
        old=environment(tmp_path, "old", "numpy<2", "import numpy"),
        new=environment(tmp_path, "new", "numpy>=2,<3", "import numpy", python=NEWEST),
        clash=environment(tmp_path, "clash", "pydantic<2"),
        typo=environment(tmp_path, "typo", "numpy=1"),
        future=environment(tmp_path, "future", "", python="3.99"),
    )
    assert cli("env", "build", "old", "new", "--config", config).returncode == 0
    with Host("--config", config) as host:
        blocks, failures = listing(host)
        assert blocks == {"Old": "old", "New": "new"} and is_serving(host.channel)
        own = f"{sys.version_info.major}.{sys.version_info.minor}"
        assert ask(host, "Old", VERSIONS) == [own, "1", 10]
        assert ask(host, "New", VERSIONS) == [NEWEST, "2", 10]
        assert set(failures) == {"clash.py", "typo.py", "future.py"}
        assert "pydantic<2" in failures["clash.py"]
        assert "numpy=1" in failures["typo.py"]
        assert "could not use the Python 3.99" in failures["future.py"]
        assert "numpy=1" in refusal(host.start("Typo"))[1]
    tested = cli("test", "-k", "New", "--config", config)
    assert "1 passed" in tested.stdout, tested.stderr


def test_the_pages_example_gives_a_block_protobuf_4_and_the_helpers(tmp_path):
    (tmp_path / "blockhost.toml").write_text(fenced("docs/environments.md", "toml")[0])
    printed = run_script(fenced("docs/environments.md", "sh")[0], tmp_path).stdout
    assert "1 passed" in printed and "environment legacy" in printed
    write_block(tmp_path / "legacy", "Proto", "import google.protobuf, backend.sdk")
    with Host("--config", tmp_path / "blockhost.toml") as host:
        assert ask(host, "Proto", "google.protobuf.__version__").startswith("4.25.")
        assert ask(host, "Proto", "importlib.util.find_spec('grpc')") is None
        template = "sys.modules['blockhost'].TextFormatter().format_string('{{ 1 + 1 }}')"
        assert ask(host, "Proto", f"bool(backend.sdk.Requests() and {template})") is True


def test_hosts_that_start_at_once_share_one_build_which_later_ones_only_read(tmp_path):
    config = write_config(tmp_path, shared=environment(tmp_path, "shared", ""))
    # As Windows PowerShell saves it. The host supplies blockhost, so no index is asked for it.
    (tmp_path / "shared/requirements.txt").write_text("six\r\nblockhost\r\n", "utf-16")
    built = tmp_path / "built environments"

    def python_of_a_host(env=None):
        with Host("--config", config, "--strict", env=env) as host:
            return ask(host, "Shared", "__import__('six') and sys.executable")

    def stamps():
        return {path: path.lstat().st_mtime_ns for path in (built, *built.rglob("*"))}

    with ThreadPoolExecutor() as threads:
        (python,) = set(threads.map(python_of_a_host, [None] * 3))
    before = stamps()
    assert python_of_a_host({"UV_OFFLINE": 1, "UV_NO_CACHE": 1}) == python
    assert stamps() == before
    # This is what a build leaves if its process is killed.
    (Path(python).parents[1] / "blockhost-complete").unlink()
    next(built.rglob("six.py")).unlink()
    assert python_of_a_host() == python


def test_a_reload_builds_again_and_runs_finish_in_the_old_build(tmp_path):
    config = write_config(tmp_path, lib=environment(tmp_path, "lib", "-r pins.txt", "import six"))
    pins, gate = tmp_path / "lib/pins.txt", tmp_path / "gate"
    pins.write_text("six==1.16.0")
    with Host("--config", config, "--reload") as host:
        running = Running(host, "Lib", {"ask": "os.getppid()", "gate": gate})
        pins.write_text("six=1.17.0")
        assert "six=1.17.0" in wait_for(lambda: listing(host)[1], 120)["lib"]
        assert ask(host, "Lib", "six.__version__") == "1.16.0"
        pins.write_text("six==1.17.0")
        wait_for(lambda: not listing(host)[1], 120)
        assert ask(host, "Lib", "six.__version__") == "1.17.0"
        gate.touch()
        assert running.finish().code == "DONE"
        wait_for(lambda: is_dead(running.pid), what="the old zygote to end")


def test_a_build_script_does_not_get_the_configured_secrets(tmp_path, monkeypatch):
    config = write_config(tmp_path, lib=environment(tmp_path, "lib", "../package"))
    table = '[credentials.a]\nprovider = "a"\ntype = "api_key"\napi_key = { env = "ACME_KEY" }\n'
    config.write_text(f"{config.read_text()}\n{table}")
    (package := tmp_path / "package").mkdir()
    (package / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "script"\nbackend-path = ["."]'
    )
    (package / "script.py").write_text("import os\nopen('seen', 'w').write(' '.join(os.environ))")
    monkeypatch.setenv("ACME_KEY", "a-secret")
    monkeypatch.setenv("ACME_REGION", "eu")
    cli("env", "build", "--config", config)
    seen = (package / "seen").read_text().split()
    assert [name for name in seen if name.startswith("ACME_")] == ["ACME_REGION"]
