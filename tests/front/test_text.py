"""No text from a block can stall the front, or get past redaction."""

import asyncio
import base64
import itertools
import json
import os
import random
from urllib.parse import quote

import pytest

from blockhost.model import redaction
from blockhost.model.redaction import MASK, Redactor
from blockhost.supervisor import backlog
from blockhost.supervisor.pacing import PacedReader
from blockhost.supervisor.worker_log import WorkerLog
from tests.support.host import Host, until, wait_for


def make_secrets(count):
    rng = random.Random(1)
    odd = ["".join(rng.choices('abcXYZ019$%/ é"\\', k=rng.randint(8, 20))) for _ in range(count)]
    return [*(f"sk-live-{rng.randbytes(12).hex()}" for _ in range(count)), *odd]


def test_the_index_finds_all_that_a_search_for_each_secret_finds(monkeypatch):
    secrets = tuple(make_secrets(30))
    indexed = Redactor(secrets)
    monkeypatch.setattr(redaction, "_FEW_SECRETS", 1000)
    plain = Redactor(secrets)
    for number, secret in enumerate(secrets):
        basic = base64.b64encode(b"u" * number + secret.encode()).decode()
        for form in (secret, json.dumps(secret), quote(secret), basic, secret[:9] + "..."):
            text = "é" * (number % 9) + " " + form
            assert indexed.text(text) == plain.text(text)
            encoded = json.dumps([text]).encode()
            assert indexed.json(encoded) == plain.json(encoded)
        assert indexed.text(secret) == MASK


def test_a_clean_line_costs_no_step_however_many_keys_are_known():
    redactor = Redactor(tuple(make_secrets(2000)[:2000]))
    assert list(redactor.text_in_steps("sk-live-is only a prefix " * 100)) == []


def test_a_new_credential_costs_only_its_own_steps_and_the_oldest_is_forgotten():
    written = []
    log = WorkerLog({}, lambda line: written.append(line.text))
    keys = make_secrets(2100)[:2100]
    for key in keys[:-1]:
        log.credential_secrets.add((key,))
    list(log.feed(b"first\n"))
    log.credential_secrets.add((keys[-1],))
    assert len(list(log.feed(b"second\n"))) < 5
    list(log.feed(f"{keys[51]} {keys[52]} {keys[-1]}\n".encode()))
    assert written[-1] == f"{keys[51]} {MASK} {MASK}"


def test_a_flood_is_handled_over_many_turns_and_the_pipe_waits(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(backlog, "monotonic", lambda: next(ticks) * 0.0001)

    async def flood():
        written = []
        log = WorkerLog({}, lambda line: written.append(line.text))
        receiver = type("Receiver", (), {"on_raw_output": staticmethod(log.feed)})
        events, output = os.pipe(), os.pipe()
        os.set_blocking(output[0], False)
        reader = PacedReader(events[0], output[0], receiver)
        os.write(output[1], b"".join(b"%d\n" % n for n in range(2000)))
        await until(lambda: reader.held_back_within(1000))
        os.write(output[1], b"last\n")
        while len(written) < 2001:
            before = len(written)
            await asyncio.sleep(0)
            assert len(written) - before < 50
        assert written == [*map(str, range(2000)), "last"]
        reader.close()
        for fd in (*events, *output):
            os.close(fd)

    asyncio.run(asyncio.wait_for(flood(), 60))


@pytest.fixture(scope="module")
def host(noisy):
    with Host(noisy, "--workers", 1) as started:
        yield started


def test_a_worker_that_waits_on_its_pipe_is_not_stalling_and_nothing_leaks(host):
    for _ in range(3):
        assert host.run("Flood", {"count": 15_000, "key": "a-secret-input"}).code == "DONE"
    wait_for(lambda: host.log().count("the end") == 3)
    assert host.log().count(f"noise {MASK}") == 45_000
    assert "a-secret-input" not in host.log()
    assert not [line for line in host.log_lines() if "event loop" in line["message"]]


def test_a_secret_input_of_many_lines_is_hidden_in_raw_output(host):
    keys = make_secrets(1000)[:1000]
    before = host.log().count("the end")
    assert host.run("Flood", {"key": "\n".join(keys)}).code == "DONE"
    wait_for(lambda: host.log().count("the end") > before)
    assert "sk-live-" not in host.log()


def test_a_crash_is_reported_with_the_end_of_a_flood(host):
    result = host.run("LastWords", {"count": 30_000})
    assert result.code == "WORKER_LOST"
    assert "my last words" in result.error.message
