"""Starting, listening and stopping."""

import os
import signal
import socket
import stat
import time

import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.host import Host, cli, wait_for
from tests.support.probes import BLOCKS, Running, is_dead, is_serving, lines, refusal


def test_the_ready_line_is_all_that_standard_output_carries():
    with Host(BLOCKS) as host:
        assert list(host.ready) == ["ready", "listen", "blocks", "pid"]
        assert host.pid == host.process.pid
        assert host.run("Talk").code == "DONE"
        assert host.stop() == 0
        assert host.process.stdout.read() == b""
        assert all({"time", "level", "message"} <= set(line) for line in host.log_lines())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_drain_lets_runs_finish_and_stops_the_rest(number, gate, journal):
    flags = ("--drain-seconds", 3, "--kill-grace", 0.5, "--exclusive", "Misbehave")
    with Host(BLOCKS, *flags, start_new_session=True) as host:
        finishes = Running(host, "Wait", {"gate": gate})
        lingers = Running(host, "Wait", {"journal": journal})
        stuck = Running(host, "Misbehave", {"value": "regex"})
        family = [process.pid for process in psutil.Process(host.pid).children(recursive=True)]
        os.killpg(host.pid, number)  # As a terminal sends Ctrl-C.
        wait_for(lambda: not is_serving(host.channel))
        assert refusal(host.start("Echo"))[0] == "UNAVAILABLE"
        gate.touch()
        assert finishes.finish().code == "DONE"
        result = lingers.finish()
        assert (result.code, result.error.block_started) == ("SHUTTING_DOWN", True)
        assert lines(journal) == ["began", "cleaned"]
        assert stuck.finish().code == "SHUTTING_DOWN"
        assert host.process.wait(30) == 0
        assert all(map(is_dead, family))


def test_a_second_signal_ends_the_drain():
    with Host(BLOCKS, "--drain-seconds", 600) as host:
        running = Running(host, "Wait")
        host.process.terminate()
        wait_for(lambda: not is_serving(host.channel))
        host.process.terminate()
        assert running.finish().code == "SHUTTING_DOWN"
        assert host.process.wait(30) == 0


def test_a_balancer_that_watches_health_gets_refusals_while_it_moves_away():
    with Host() as host:
        watch = health_pb2_grpc.HealthStub(host.channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        host.process.terminate()
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        time.sleep(0.3)  # An unwatched idle host has gone by now.
        assert refusal(host.start("TextStatisticsBlock"))[0] == "UNAVAILABLE"


def test_an_aged_connection_is_replaced_and_its_call_finishes(gate):
    with Host(BLOCKS, "--max-connection-age", "300ms") as host:
        running = Running(host, "Wait", {"gate": gate})

        def connections():
            host.run("Echo")
            found = psutil.Process(host.pid).net_connections()
            return sum(each.status == psutil.CONN_ESTABLISHED for each in found)

        wait_for(lambda: connections() > 1)
        gate.touch()
        assert running.finish().code == "DONE"


def test_closing_standard_input_stops_a_host_that_was_asked_to_watch_it():
    with Host() as host:
        host.process.stdin.close()
        assert host.process.wait(30) == 0


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
def test_a_taken_port_is_an_error(host, name):
    result = cli("serve", "--listen", f"{name}:{host.address.rpartition(':')[2]}")
    assert (result.returncode, result.stdout) == (2, "")
    assert "already in use" in result.stderr


@pytest.mark.slow
def test_a_live_socket_is_an_error_and_a_stale_one_is_replaced(tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "a b%41?.sock"
    listen = ("--listen", f"unix:{path}")
    with socket.socket(socket.AF_UNIX) as foreign:
        foreign.bind(str(path))
        foreign.listen()
        assert cli("serve", *listen).returncode == 2
    with Host("--listen", "127.0.0.1:0", *listen) as first:
        assert stat.S_IMODE(path.stat().st_mode) == 0o660
        assert "another host" in cli("serve", *listen).stderr
        assert cli("health", "--connect", first.ready["listen"][1]).returncode == 0
        first.process.kill()
    with Host(*listen, "--socket-mode", "0600"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(path.parent.iterdir()) == []


def test_a_file_in_the_sockets_place_is_left_alone(tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "file"
    path.write_text("mine")
    assert "not a socket" in cli("serve", "--listen", f"unix:{path}").stderr
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("args", "text"),
    [
        (["--listen", "50051"], "not an address"),
        (["--listen", "0.0.0.0:0"], "--allow-unauthenticated"),
        (["--workers", "4", "--max-workers", "2"], "below --workers"),
        (["--worker-memory", "lots"], "not a size"),
        (["--socket-mode", "rw"], "not a file mode"),
        (["--tls-cert", "x"], "--tls-key"),
        (["--token-file", "/nonexistent"], "cannot read token file"),
        (["--token-rates", __file__], "token rates"),
        (["--allow-host", "a b/c"], "--allow-host"),
        (["--exclusive", "Nobody"], "names no block"),
        (["--preload", "no_such_module"], "no_such_module"),
        (["/nonexistent"], "/nonexistent"),
    ],
)
def test_a_wrong_setting_is_explained(args, text):
    result = cli("serve", *args, env={"BLOCKHOST_LISTEN": "127.0.0.1:0"})
    assert (result.returncode, result.stdout) == (2, "")
    assert text in result.stderr
    assert "Traceback" not in result.stderr
