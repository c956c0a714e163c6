"""Runs clients/conformance/scenarios.yaml through each language's driver."""

import json
import re
import reprlib
import sys
import tempfile
import threading
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from uuid import uuid4

import psutil
import pytest
import yaml

from blockhost.client import Client
from blockhost.v1 import blockhost_pb2 as pb
from tests.clients.drivers import BUILDS, BUILT, COMMANDS, LANGUAGES, PATIENCE, Driver
from tests.clients.network import Network
from tests.clients.scene import Scene
from tests.clients.stage import BLOCKS, CONFORMANCE, SETUP, fill
from tests.support.files import on_disk, sha256
from tests.support.host import wait_for

SCENARIOS = yaml.safe_load((CONFORMANCE / "scenarios.yaml").read_text(encoding="utf-8"))
SET_UP_KEYS = {"request", "first", "host", "script", "slot_taken", "when", "only", "slow"}
SET_UP_KEYS |= {"no_session", "relay", "network"}
EXPECTATIONS = {"outputs", "logs", "items", "end", "error", "block_was", "began"}
EXPECTATIONS |= {"saved", "stores_nothing", "sessions", "proxied", "hides"}
MODES = ("calls", "multiplex")
BLOCKHOST = [sys.executable, "-m", "blockhost"]

each_language = pytest.mark.parametrize("driver", LANGUAGES, indirect=True)


class Names(dict):
    def __missing__(self, name):
        text = SETUP["texts"][name]
        return text["repeat"] * text["times"]


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def network():
    with Network() as network:
        yield network


@pytest.fixture(scope="module")
def driver_for(network):
    drivers = {}

    def driver_for(language):
        if language not in drivers:
            drivers[language] = Driver(language, network.proxy.url)
        return drivers[language]

    yield driver_for
    for driver in drivers.values():
        driver.kill()


def cases():
    for language, mode, (name, scenario) in product(COMMANDS, MODES, SCENARIOS.items()):
        if scenario.get("only", mode) == mode:
            slow = [pytest.mark.slow] if mode == "multiplex" or scenario.get("slow") else []
            marks = BUILT if language in BUILDS else slow
            yield pytest.param(language, mode, name, marks=marks)


@pytest.mark.parametrize(("language", "mode", "name"), list(cases()))
def test_scenario(language, mode, name, driver_for, stage, scripted, network, folder):
    driver, scenario = driver_for(language), dict(SCENARIOS[name])
    with Scene(scenario, stage, scripted, network, folder) as scene:
        names = Names(stage.names, folder=folder, key=uuid4().hex, **scene.names)

        def addressed(request):
            connect = {"address": scene.address, "token": stage.token}
            connect |= {"multiplex": mode == "multiplex" or None} | request.get("connect", {})
            connect = {key: value for key, value in connect.items() if value is not None}
            return request | scene.request_keys | {"connect": connect}

        for step in scenario.pop("first", []):
            prepare(driver, addressed(fill(step, names)), names)
        scenario = fill(scenario, names)
        scripted.play(scenario.get("script", []), has_session=not scenario.get("no_session"))
        request = addressed(scenario["request"])
        scratch = names["shared"] / "scratch"
        stored = set(on_disk(scratch))
        with slot_taken(scenario.get("slot_taken"), scene.address, folder):
            events = driver.ask(request, scene.react)
        while (
            "block_was" in scenario and not (folder / "started").exists() and allow_longer(request)
        ):
            events = driver.ask(request, scene.react)

        judge(scenario, events)
        judge_script(scenario, scripted, mode)
        judge_folder(scenario, folder, names["shared"])
        scene.check()
    if scenario.get("stores_nothing"):
        # This round trip gives the host time to store an upload that the client wrongly finished.
        with Client(scene.address, token=stage.token) as client:
            client.delete_file(client.put_file(b""))
        wait_for(lambda: set(on_disk(scratch)) <= stored, what="the upload to be removed")


def judge_script(scenario, scripted, mode):
    script = scenario.get("script", [])
    wanted = [{key: step[key] for key in step.keys() & {"call", "received"}} for step in script]
    assert len(scripted.calls) == len(wanted), [call["call"] for call in scripted.calls]
    expect(scripted.calls, wanted, "calls")
    assert scripted.faults == []
    if "sessions" in scenario:
        assert scripted.sessions == (scenario["sessions"] if mode == "multiplex" else 0)


def judge_folder(scenario, folder, shared):
    if fate := scenario.get("block_was"):
        wait_for((folder / fate).exists, PATIENCE, f"the block's clean-up to note '{fate}'")
    if "began" in scenario:
        assert len((folder / "journal").read_text().splitlines()) == scenario["began"]
    if "saved" in scenario:
        wanted = {"saved": shared / scenario["saved"]} if scenario["saved"] else {}
        assert hashes({path.name: path for path in folder.iterdir()}) == hashes(wanted)


def prepare(driver, request, names):
    """Makes a request that must succeed, and keeps the reference that it gives as ${ref}."""
    end = driver.ask(request)[-1]
    expect(end.get("error"), None, f"the error of the first {request['op']}")
    if "pins" in end:
        names["ref"] = json.loads(end["pins"]["file"][0])
    elif "ref" in end:
        names["ref"] = end["ref"]


def hashes(paths):
    return {name: sha256(path.read_bytes()) for name, path in paths.items()}


def allow_longer(request):
    """On a busy machine a short limit can pass before the block has begun, which shows nothing."""
    options = request.get("options", {})
    for key in options.keys() & {"timeout_ms", "deadline_ms"}:
        options[key] *= 3
        return options[key] < 30_000
    return False


@contextmanager
def slot_taken(how_long, address, folder):
    if how_long is None:
        yield
        return
    with Client(address, retries=30) as client:
        outputs = iter(client.stream("WaitBlock", {"folder": str(folder)}))
        next(outputs)
        release = threading.Timer(0.5, (folder / "gate").touch)
        if how_long == "briefly":
            release.start()
        try:
            yield
        finally:
            release.cancel()
            (folder / "gate").touch()
            list(outputs)


def judge(scenario, events):
    if "hides" in scenario:
        assert scenario["hides"] not in json.dumps(events)
    *events, end = events
    outputs, logs, items = (
        [e for e in events if e["event"] == k] for k in ("output", "log", "item")
    )
    expect(end.get("error"), scenario.get("error"), "error")
    expect(end, scenario.get("end") or {"event": "end"}, "end")
    if "outputs" in scenario:
        wanted = [
            {"name": name, "json": text, "redacted": rest == ["redacted"]}
            for name, text, *rest in scenario["outputs"]
        ]
        expect(outputs, wanted, "outputs")
        expect([output["value"] for output in outputs], [w["json"] for w in wanted], "values", True)
    if "logs" in scenario:
        keys = ("level", "message", "index")
        expect(logs, [dict(zip(keys, log, strict=False)) for log in scenario["logs"]], "logs")
    if "items" in scenario:
        wanted = [{"index": i, "error": None} | item for i, item in enumerate(scenario["items"])]
        expect(sorted(items, key=lambda item: item["index"]), wanted, "items")


def expect(got, wanted, where, as_json=False):
    """Compares the keys that `wanted` has. Languages write JSON differently, so pins are parsed."""
    match wanted:
        case {"matches": pattern}:
            fits = isinstance(got, str) and re.search(pattern, got)
        case {"length": length}:
            fits = len(got) == length
        case {"counts_to": limit}:
            fits = [int(json.loads(text).lstrip(".")) for text in got] == list(range(limit))
        case dict() if isinstance(got, dict):
            fits = not as_json or got.keys() == wanted.keys()
            for key, value in wanted.items():
                expect(got.get(key), value, f"{where}.{key}", as_json or key == "pins")
        case list() if isinstance(got, list) and len(got) == len(wanted):
            fits = True
            for index, value in enumerate(wanted):
                expect(got[index], value, f"{where}[{index}]", as_json)
        case str() if as_json:
            fits = json.loads(got) == json.loads(wanted)
        case _:
            fits = got == wanted
    if not fits:
        brief = reprlib.Repr()
        brief.maxstring, brief.maxdict, brief.maxlist = 300, 12, 12
        pytest.fail(f"{where} is {brief.repr(got)}, not {brief.repr(wanted)}")


def start_child(driver, *args):
    return driver.ask({"op": "start_host", "command": BLOCKHOST, "args": args})[-1]


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "driver", [p for p in LANGUAGES if p.values != ("python-async",)], indirect=True
)
@pytest.mark.parametrize("parent", ["stops it", "is killed"])
def test_a_child_host_serves_and_then_leaves_nothing_behind(driver, parent):
    child = start_child(driver, str(BLOCKS), "--workers", "1")
    request = {"op": "run", "connect": {"address": child["address"]}, "block": "EchoBlock"}
    assert driver.ask(request)[-1]["pins"] == {"value": ["null"]}
    host = psutil.Process(child["pid"])
    workers = host.children(recursive=True)
    assert workers

    if parent == "stops it":
        assert driver.ask({"op": "stop_host"}) == [{"event": "end"}]
        assert has_ended(host)
    else:
        driver.kill()
    wait_for(lambda: all(map(has_ended, [host, *workers])), PATIENCE, "the host's processes to end")


@each_language
def test_a_child_host_that_cannot_start_is_an_error(driver):
    error = start_child(driver, "--no-such-flag")["error"]
    assert error["kind"] == "start"
    assert re.search(r"\b2\b", error["message"]), "the message should give the exit status"


def test_the_table_covers_every_error_code():
    covered = {scenario.get("error", {}).get("code") for scenario in SCENARIOS.values()}
    codes = {name.removeprefix("ERROR_CODE_") for name in pb.ErrorCode.keys()}  # noqa: SIM118
    assert codes - covered == {"UNSPECIFIED"}


def test_the_table_has_no_key_that_the_runner_would_ignore():
    for name, scenario in SCENARIOS.items():
        assert scenario.keys() <= SET_UP_KEYS | EXPECTATIONS, name
        assert scenario.keys() & EXPECTATIONS, name
