"""One host with several environments, on real interpreters."""

import os
import signal
import sysconfig
from types import SimpleNamespace

import psutil
import pytest

from tests.environments.kit import BarePython, ask, listing, write_block, write_config
from tests.support.collector import Collector
from tests.support.host import Host, cli, wait_for
from tests.support.probes import Running, is_dead, is_serving, refusal

HAS = "[m for m in {} if importlib.util.find_spec(m)]"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The command line's folder holds those of the environments, as a repository would."""
    root, pythons = tmp_path_factory.mktemp("my project"), tmp_path_factory.mktemp("pythons")
    bare = BarePython(pythons / "bare", vendor="VERSION = 1", blockhost="raise SystemExit('stale')")
    crashing = BarePython(pythons / "crashing", vendor="import os; os.abort()")
    lacking = BarePython(pythons / "lacking", without=["msgspec", "jsonschema-rs"])
    write_block(root, "Main")
    write_block(root / "bare", "Bare", "import vendor", fixture="vendor.VERSION == 1")
    write_block(root, "Twin")
    write_block(root / "bare", "Twin", id="other")
    write_block(root, "Left", id="same")
    write_block(root / "bare", "Right", id="same")
    for name in ("crashing", "lacking", "absent", "unlisted"):
        write_block(root / name, name.title())
    config = write_config(
        root,
        bare={"python": bare.path},
        crashing={"python": crashing.path},
        lacking={"python": lacking.path},
        absent={"python": "nowhere/python"},
        unlisted={"requirements": "nowhere.txt"},
        pathless={},
    )
    return SimpleNamespace(root=root, config=config, bare=bare)


@pytest.fixture(scope="module")
def collector():
    receiver = Collector()
    yield receiver
    receiver.close()


@pytest.fixture(scope="module")
def host(project, collector):
    variables = {
        "PYTHONPATH": sysconfig.get_path("purelib"),
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.ports['grpc']}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_BSP_SCHEDULE_DELAY": 50,
    }
    flags = ["--config", project.config, "--preload=vendor", "--preload=jmespath", "--workers=1"]
    flags.append("--exclusive=Absent")
    with Host(project.root, *flags, env=variables, cwd=project.root) as started:
        yield started


def test_there_is_one_catalogue_and_the_host_is_ready_although_environments_failed(host):
    assert listing(host)[0] == {"Main": "default", "Bare": "bare"}
    assert is_serving(host.channel)


def test_neither_side_sees_the_others_packages(host, project):
    modules = HAS.format(["grpc", "google", "cryptography", "click", "vendor"])
    assert ask(host, "Bare", modules) == ["vendor"]
    assert ask(host, "Main", modules) == ["grpc", "google", "cryptography", "click"]
    assert ask(host, "Bare", "sys.executable") == str(project.bare.path)
    assert ask(host, "Bare", "__import__('shutil').which('python')") == str(project.bare.path)


def test_the_host_supplies_its_own_code_even_to_a_blocks_child_process(host):
    own = ask(host, "Main", "sys.modules['blockhost'].__file__")
    assert ask(host, "Bare", "sys.modules['blockhost'].__file__") == own
    pool = "__import__('multiprocessing').get_context('spawn').Pool(1)"
    code = "__import__('blockhost').__file__"
    assert ask(host, "Bare", f"(pool := {pool}).apply(eval, [{code!r}])") == own


def test_each_environment_preloads_the_modules_that_it_has(host):
    assert ask(host, "Main", "'jmespath' in sys.modules") is True
    assert ask(host, "Bare", "'jmespath' in sys.modules") is False


def test_a_run_is_traced_although_its_environment_has_no_opentelemetry(host, collector):
    assert ask(host, "Bare", HAS.format(["opentelemetry"])) == []
    wait_for(lambda: "run Bare" in collector.spans())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("crashing", "was killed by SIGABRT (signal 6) as it started"),
        ("lacking", "jsonschema-rs is missing, msgspec is missing; run `pip install"),
        ("absent", "nowhere/python: No such file or directory"),
        ("unlisted", "nowhere.txt: No such file or directory"),
    ],
)
def test_a_failed_environment_names_the_cause_in_the_listing_and_to_callers(host, name, cause):
    message = listing(host)[1][f"{name}.py"]
    assert message.startswith(f'environment "{name}" failed: ') and cause in message
    status, text = refusal(host.start(name.title()))
    assert status == "NOT_FOUND" and cause in text


def test_a_path_that_does_not_exist_fails_only_its_environment(host):
    assert "pathless does not exist" in listing(host)[1]["pathless"]


def test_duplicates_across_environments_all_fail(host):
    failures = listing(host)[1]
    assert "duplicate name 'Twin'" in failures["twin.py"]
    assert "duplicate id 'same': Right" in failures["left.py"]
    assert 'in environment "bare"' in failures["left.py"]
    assert 'in environment "default"' in failures["right.py"]


def test_a_killed_zygote_is_replaced_and_other_environments_notice_nothing(host, tmp_path):
    gate = tmp_path / "gate"
    running = Running(host, "Main", {"gate": gate})
    zygote = ask(host, "Bare", "os.getppid()")
    os.kill(zygote, signal.SIGKILL)
    wait_for(lambda: host.run("Bare", {"ask": "os.getppid()"}).values not in ([], [zygote]))
    gate.touch()
    assert running.finish().code == "DONE"


@pytest.fixture
def pair(tmp_path):
    """Two environments, `one` and `two`, of which the second has a Python of its own."""
    python = BarePython(tmp_path / ".venv")
    write_block(tmp_path / "one", "One")
    write_block(tmp_path / "two", "Two")
    config = write_config(tmp_path, one={}, two={"python": python.path})
    return SimpleNamespace(python=python, flags=["--config", config, "--workers=1"])


def break_for_good(host, pair, line):
    zygote = ask(host, "Two", "os.getppid()")
    pair.python.at_start(line)
    os.kill(zygote, signal.SIGKILL)
    return wait_for(lambda: listing(host)[1], 60)["two"]


def test_an_environment_that_breaks_later_costs_only_its_blocks_and_can_recover(pair):
    with Host(*pair.flags) as host:
        assert listing(host) == ({"One": "one", "Two": "two"}, {}), "no starter blocks"
        assert "forks workers exited with status 7" in break_for_good(host, pair, "os._exit(7)")
        status, text = refusal(host.start("Two"))
        assert status == "UNAVAILABLE" and "status 7" in text
        assert is_serving(host.channel) and ask(host, "One", "1") == 1
        pair.python.at_start("pass")
        wait_for(lambda: not listing(host)[1])
        assert ask(host, "Two", "2") == 2
        processes = psutil.Process(host.pid).children(recursive=True)
        assert host.stop() == 0
    assert all(is_dead(process.pid) for process in processes)


def test_one_worker_serves_two_environments_in_turn(pair):
    with Host(*pair.flags, "--max-workers=1") as host:
        pids = [ask(host, block, "os.getpid()") for block in ("One", "Two", "One")]
        assert [is_dead(pid) for pid in pids] == [True, True, False]


def test_a_reload_follows_each_environment_and_keeps_what_was_served(pair, tmp_path):
    pair.python.at_start("os._exit(7)")
    with Host(*pair.flags, "--reload") as host:
        assert "exited with status 7" in listing(host)[1]["two.py"]
        pair.python.at_start("pass")
        write_block(tmp_path / "two", "Two", "EDITED = True")
        wait_for(lambda: "Two" in listing(host)[0])
        assert ask(host, "Two", "EDITED") is True
        write_block(tmp_path / "two", "One", id="copy")
        assert "duplicate name 'One'" in wait_for(lambda: listing(host)[1])["one.py"]
        assert listing(host)[0] == {"One": "one", "Two": "two"}


def test_strict_refuses_a_failed_environment(pair):
    pair.python.path.unlink()
    done = cli("serve", *pair.flags, "--strict", "--listen=127.0.0.1:0")
    assert done.returncode == 2 and 'environment "two" failed' in done.stderr


def test_a_module_to_preload_must_be_in_some_environment(pair):
    done = cli("serve", *pair.flags, "--preload=nmupy", "--listen=127.0.0.1:0")
    assert done.returncode == 2 and '"nmupy": no environment has it' in done.stderr


@pytest.mark.slow
def test_a_python_or_a_zygote_that_hangs_at_the_start_is_given_up(tmp_path):
    early, late = BarePython(tmp_path / "a"), BarePython(tmp_path / "b")
    early.at_start("time.sleep(600)")
    late.add("vendor", "import time; time.sleep(600)")
    for name in ("early", "late", "sound"):
        write_block(tmp_path / name, name.title())
    config = write_config(
        tmp_path, early={"python": early.path}, late={"python": late.path}, sound={}
    )
    with Host("--config", config, "--import-timeout=2", "--preload=vendor") as host:
        blocks, failures = listing(host)
        assert blocks == {"Sound": "sound"}
        assert "did not start within 7 s" in failures["early.py"]
        assert "did not answer within 7 s" in failures["late.py"]
        assert len(psutil.Process(host.pid).children()) == 1


@pytest.mark.slow
def test_a_zygote_that_hangs_whenever_it_is_restarted_becomes_a_failure(pair):
    with Host(*pair.flags, "--import-timeout=1") as host:
        assert "forks workers did not answer" in break_for_good(host, pair, "time.sleep(600)")
        assert is_serving(host.channel) and ask(host, "One", "1") == 1


def test_an_eager_resource_that_fails_costs_no_module_of_that_name_elsewhere(pair, tmp_path):
    failing = "from blockhost import resource\n@resource(eager=True)\ndef model(): 1 / 0"
    write_block(tmp_path / "two", "Two", failing)
    (tmp_path / "one/one.py").rename(tmp_path / "one/two.py")
    with Host(*pair.flags) as host:
        blocks, failures = listing(host)
        assert blocks == {"One": "one"} and "ZeroDivisionError" in failures["two.py"]
