"""Runs clients/conformance/scenarios.yaml through each language's driver."""

import json
import re
import reprlib
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import yaml

from blockhost.client import Client
from blockhost.v1 import blockhost_pb2 as pb
from tests.clients.drivers import LANGUAGES, PATIENCE
from tests.clients.stage import BLOCKS, CONFORMANCE, SETUP, fill
from tests.support.files import on_disk, sha256
from tests.support.host import wait_for

SCENARIOS = yaml.safe_load((CONFORMANCE / "scenarios.yaml").read_text(encoding="utf-8"))
SET_UP_KEYS = {"request", "first", "host", "script", "slot_taken", "when"}
EXPECTATIONS = {"outputs", "logs", "items", "end", "error", "block_was", "received"}
EXPECTATIONS |= {"saved", "stores_nothing"}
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


@each_language
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, driver, stage, scripted, folder):
    scenario, names = dict(SCENARIOS[name]), Names(stage.names, folder=folder)
    host = scenario.get("host", "main")
    address = scripted.address if "script" in scenario else stage.host(host).address
    connect = {"address": address, "token": stage.token}
    for step in scenario.pop("first", []):
        prepare(driver, fill(step, names) | {"connect": connect}, names)
    scenario = fill(scenario, names)
    scripted.play(scenario.get("script", []))
    connect |= scenario["request"].get("connect", {})
    request = scenario["request"] | {"connect": {k: v for k, v in connect.items() if v is not None}}
    scratch = names["shared"] / "scratch"
    stored = set(on_disk(scratch))
    actions = {"open_gate": (folder / "gate").touch, "stop_host": lambda: stage.stop_host(host)}

    def react(event):
        if action := scenario.get("when", {}).get(event["event"]):
            actions[action]()

    with slot_taken(scenario.get("slot_taken"), address, folder):
        events = driver.ask(request, react)
    while "block_was" in scenario and not (folder / "started").exists() and allow_longer(request):
        events = driver.ask(request, react)

    judge(scenario, events)
    if fate := scenario.get("block_was"):
        wait_for((folder / fate).exists, PATIENCE, f"the block's clean-up to note '{fate}'")
    assert len(scripted.requests) == len(scenario.get("script", []))
    for field, value in scenario.get("received", {}).items():
        assert getattr(scripted.requests[-1], field) == value
    if "saved" in scenario:
        wanted = {"saved": names["shared"] / scenario["saved"]} if scenario["saved"] else {}
        assert hashes({path.name: path for path in folder.iterdir()}) == hashes(wanted)
    if scenario.get("stores_nothing"):
        # This round trip gives the host time to store an upload that the client wrongly finished.
        with Client(address, token=stage.token) as client:
            client.delete_file(client.put_file(b""))
        wait_for(lambda: set(on_disk(scratch)) <= stored, what="the upload to be removed")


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
