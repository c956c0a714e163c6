"""Plays the scenarios of clients/conformance that apply over HTTP."""

import tempfile
from pathlib import Path

import pytest

from tests.clients import test_conformance as table
from tests.clients.network import Network
from tests.clients.scripted import ScriptedHost
from tests.clients.stage import BLOCKS, SETUP, Stage, fill
from tests.http.driver import OPERATIONS, Driver
from tests.support.host import Host

pytestmark = pytest.mark.slow

# These test a client library, or gRPC's own ways to connect, and not the host.
OF_CLIENTS = {"script", "relay", "network", "only", "beside", "address", "show"}
DIFFERENT = {
    "INVALID_INPUT for text that is no JSON": "the whole body is then malformed, which gives 400",
    "a full host is called again until it has room": "retrying is the client's work",
    "a missing local file is an error": "it never reaches a host",
    "a name is a label and not a path": "a download's name is made safe to save under",
}


def applies(name, scenario):
    request = scenario["request"]
    keys = {*scenario, *request, *request.get("connect", {})}
    operations = {each["op"] for each in (request, *scenario.get("first", []))}
    return name not in DIFFERENT and not keys & OF_CLIENTS and operations <= OPERATIONS.keys()


class HttpStage(Stage):
    def host(self, name):
        if name not in self._hosts:
            flags = ["--workers=1", "--http-listen=127.0.0.1:0", "--listen", "127.0.0.1:0"]
            self._hosts[name] = Host(BLOCKS, *flags, *fill(SETUP["hosts"][name], self.names))
        return self._hosts[name]

    def host_at(self, address):
        return next(host for host in self._hosts.values() if host.address == address)

    def stop_host(self, name):
        if host := self._hosts.pop(name, None):
            host.close()


@pytest.fixture(scope="module")
def play():
    with tempfile.TemporaryDirectory() as shared, Network() as network:
        stage, scripted = HttpStage(Path(shared)), ScriptedHost()
        driver = Driver(stage.host_at)
        yield lambda name, folder: table.test_scenario(
            "http", "calls", name, lambda _: driver, stage, scripted, network, folder
        )
        scripted.stop()
        stage.close()


@pytest.mark.parametrize(
    "name", [name for name, it in table.SCENARIOS.items() if applies(name, it)]
)
def test_scenario(name, play, tmp_path):
    play(name, tmp_path)


def test_each_difference_names_a_scenario():
    assert DIFFERENT.keys() <= table.SCENARIOS.keys()
