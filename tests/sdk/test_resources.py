"""`@resource` in the caller's own process."""

import asyncio
import functools
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager

import pytest
from pydantic import SecretStr

from blockhost import File, HostScopedCredentials, UserPasswordCredentials, resource
from blockhost.testing import RunError, close_resources, run_block, run_block_sync
from tests.support.blocks.probe import ProbeBase
from tests.support.host import until


@pytest.fixture
def events():
    yield []
    close_resources()


def login(password="first-password", **fields):
    fields = {"id": "db", "provider": "db", "username": "app", **fields}
    return UserPasswordCredentials(password=password, **fields)


def block_of(ask):
    class Asking(ProbeBase):
        async def run(self, input_data, **kwargs):
            yield "value", await ask(input_data)

    return Asking


def forms(events):
    def returns():
        events.append("made")
        return 7

    def yields():
        yield returns()
        events.append("closed")

    async def awaits():
        return returns()

    async def awaits_and_yields():
        yield returns()
        events.append("closed")

    @functools.wraps(awaits)
    def decorated():
        return awaits()

    return {
        "def": (returns, False),
        "def yield": (yields, True),
        "async": (awaits, False),
        "async yield": (awaits_and_yields, True),
        "decorated": (decorated, False),
        "contextmanager": (contextmanager(yields), True),
        "asynccontextmanager": (asynccontextmanager(awaits_and_yields), True),
    }


@pytest.mark.parametrize("form", forms([]))
@pytest.mark.parametrize("way", ["await", "get", "execute"])
def test_each_form_is_made_once_and_cleaned_up_once(events, form, way):
    function, cleans_up = forms(events)[form]
    shared = resource(function)

    class Synchronous(ProbeBase):
        def run(self, input_data, **kwargs):
            yield "value", shared.get()

    async def ask():
        if way == "execute":
            return [pair async for pair in Synchronous().execute({})]
        block = Synchronous if way == "get" else block_of(lambda _: shared())
        return list((await run_block(block)).pairs)

    async def many():
        return await asyncio.gather(*(ask() for _ in range(20)))

    assert asyncio.run(many()) == [[("value", 7)]] * 20
    close_resources()
    assert events == ["made", "closed"][: 1 + cleans_up]


def test_a_def_factory_serves_every_loop_and_an_async_one_ends_with_its_own(events):
    @resource
    def model():
        events.append("model")

    @resource
    async def pool():
        await model()
        tending = asyncio.create_task(asyncio.sleep(60))
        yield id(asyncio.get_running_loop())
        events.append("cancelled too early" if tending.cancelling() else "pool closed")

    async def ask(_):
        return await pool() == id(asyncio.get_running_loop())

    assert [run_block_sync(block_of(ask)).pairs[0][1] for _ in range(2)] == [True, True]
    assert events == ["model", "pool closed", "pool closed"]


def test_clean_up_runs_in_the_thread_that_made_it(events):
    @resource
    def database():
        connection = sqlite3.connect(":memory:")
        yield threading.current_thread()
        connection.close()
        events.append("closed")

    assert database.get() is not threading.current_thread()
    close_resources()
    assert events == ["closed"]


def headers(value):
    return HostScopedCredentials(id="h", provider="http", host="a.example", headers={"X": value})


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        (login(), login(title="renamed", metadata={"a": 1}), True),
        (login(), login("other-password"), False),
        (login("a"), login("b"), False),
        (login(), login(id="other"), False),
        (login(), login(username="other"), False),
        (headers("a"), headers("a"), True),
        (headers("a"), headers("b"), False),
        ({"a": [1], "b": login()}, {"b": login(), "a": [1]}, True),
        (ProbeBase.Input(value=[1]), ProbeBase.Input(value=[1]), True),
        (SecretStr("a"), SecretStr("b"), False),
        (1, True, False),
        (float("nan"), float("nan"), True),
    ],
)
def test_which_arguments_are_equal(events, first, second, equal):
    shared = resource(lambda given, size=4: object())
    assert (shared.get(first) is shared.get(size=4, given=second)) == equal


def test_mistakes_name_the_resource_and_the_way_out(events):
    @resource
    def pool(size):
        return size

    @resource
    def silent():
        return
        yield

    async def get_on_the_loop():
        pool.get(1)

    mistakes = {
        "resource \"pool\": missing a required argument: 'size'": pool.get,
        "cannot compare its arguments: unhashable": lambda: pool.get(bytearray()),
        "each run has a new instance": lambda: pool.get(block_of(None)()),
        "File is removed when its run ends": lambda: pool.get([File.from_bytes(b"")]),
        "must yield exactly once": silent.get,
        r"write `await pool\(\)`": lambda: asyncio.run(get_on_the_loop()),
        "can take no arguments": lambda: resource(eager=True)(lambda size: 1),
        "cannot be a method": lambda: resource(lambda self: 1),
        "above a function": lambda: resource(True),
        "interrupted by SystemExit": resource(lambda: sys.exit(1)).get,
    }
    for message, mistake in mistakes.items():
        with pytest.raises((TypeError, RuntimeError), match=message):
            mistake()


def test_a_cancelled_waiter_leaves_it_and_a_failure_is_not_remembered(events):
    gate = threading.Event()

    @resource
    async def flaky():
        events.append("attempt")
        await until(gate.is_set)
        if len(events) == 1:
            raise ConnectionError("not yet")
        return "up"

    async def play():
        first, *others = (asyncio.create_task(flaky()) for _ in range(3))
        await until(lambda: events)
        first.cancel()
        await asyncio.wait([first])
        gate.set()
        failures = await asyncio.gather(*others, return_exceptions=True)
        return [*map(str, failures), await flaky()]

    assert asyncio.run(play()) == ["not yet", "not yet", "up"]
    assert events == ["attempt"] * 2


@pytest.mark.parametrize("asking", ["loop", "thread"])
def test_a_resource_is_closed_before_those_that_it_uses(events, asking):
    @resource
    async def tunnel():
        yield "open"
        events.append("tunnel")

    @resource
    def pool():
        yield tunnel.get()
        events.append(f"pool, through an {tunnel.get()} tunnel")

    @resource
    async def cache():
        yield await pool()
        await asyncio.sleep(0.01)
        events.append("cache")

    assert (asyncio.run(cache()) if asking == "loop" else cache.get()) == "open"
    close_resources()
    assert events == ["cache", "pool, through an open tunnel", "tunnel"]


def test_a_cycle_is_an_error_even_when_two_runs_enter_it_from_both_ends(events):
    @resource
    async def hen():
        await asyncio.sleep(0)
        return await egg()

    @resource
    def egg():
        return hen.get()

    async def both():
        return await asyncio.gather(hen(), egg(), return_exceptions=True)

    for error in asyncio.run(both()):
        assert str(error).endswith(("cycle: hen -> egg -> hen", "cycle: egg -> hen -> egg"))


def test_a_failed_clean_up_is_logged_and_stops_no_other(events, caplog):
    @resource
    def inner():
        yield
        events.append("closed")

    @resource
    def outer():
        yield inner.get()
        raise OSError("stuck")

    outer.get()
    close_resources()
    assert events == ["closed"]
    assert 'the clean-up of resource "outer" failed' in caplog.text


def test_one_whose_task_group_fails_is_made_again(events):
    @resource
    async def listener():
        async def read():
            await broken.wait()
            raise ConnectionError

        broken = asyncio.Event()
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(read())
                yield broken
        finally:
            events.append("closed")

    async def play():
        (first := await listener()).set()
        await until(lambda: events)
        assert await listener() is not first
        (await listener()).set()

    asyncio.run(play())
    assert events == ["closed"] * 2


def test_its_secrets_are_hidden_from_runs_that_were_never_given_them(events):
    @resource
    def pool(credentials):
        return credentials.password.get_secret_value()

    async def fail(_):
        raise ValueError(password)

    password = pool.get(login())
    echo = block_of(lambda given: asyncio.sleep(0, given.value))
    assert run_block_sync(echo, {"value": f"<{password}>"}).pairs[0][1] == f"<{password}>"
    assert run_block_sync(echo, {"value": f"<{password}>"}).outputs[0].json == '"<[REDACTED]>"'
    with pytest.raises(RunError, match="REDACTED"):
        run_block_sync(block_of(fail))
    close_resources()
    assert not run_block_sync(echo, {"value": password}).outputs[0].redacted


def test_what_was_built_on_a_substitute_ends_with_it(events):
    model = resource(lambda: "real")

    @resource
    def pipeline():
        return f"{model.get()} pipeline"

    assert pipeline.get() == "real pipeline"
    with model.substitute("fake"):
        assert pipeline.get() == "fake pipeline"
    assert pipeline.get() == "real pipeline"


def test_mocks_replace_a_resource_for_their_own_run_alone(events):
    @resource
    def model(size):
        return f"real {size}"

    class Embed(ProbeBase):
        def run(self, input_data, **kwargs):
            yield "value", model.get(3)

    async def together():
        choices = [{"model": lambda size: f"fake {size}"}, {"model": "plain"}, {}]
        return await asyncio.gather(*(run_block(Embed, mocks=mocks) for mocks in choices))

    assert [done.pairs[0][1] for done in asyncio.run(together())] == ["fake 3", "plain", "real 3"]
    with pytest.raises(TypeError, match='did you mean "model"'):
        run_block_sync(Embed, mocks={"modle": 1})


AT_EXIT = """
import asyncio, os, sys
from blockhost import resource

@resource
def model():
    yield
    print("model closed", flush=True)

@resource
async def pool():
    yield await model()
    print("pool closed", flush=True)

asyncio.new_event_loop().run_until_complete(pool())
if not os.fork():
    sys.exit()
os.wait()
"""


def test_a_program_cleans_up_at_its_exit_and_its_forks_do_not():
    printed = subprocess.check_output([sys.executable, "-W", "ignore", "-c", AT_EXIT], text=True)
    assert printed.splitlines() == ["pool closed", "model closed"]


TYPED = """
from collections.abc import AsyncIterator, Iterator
from typing import assert_type
from blockhost import Resource, resource

@resource(eager=True)
def a() -> int: return 1
@resource
def b(size: int) -> Iterator[str]: yield ""
@resource
async def c() -> list[int]: return []
@resource(eager=False)
async def d(*, name: str) -> AsyncIterator[bytes]: yield b""

async def use() -> None:
    assert_type(await a(), int)
    assert_type(b.get(1), str)
    assert_type(await c(), list[int])
    assert_type(await d(name=""), bytes)
    await b("1")  # type: ignore[arg-type]
    d.get()  # type: ignore[call-arg]

named: Resource[[int], str] = b
"""


@pytest.mark.slow
def test_a_type_checker_knows_the_arguments_and_the_value():
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file", os.devnull, "-c", TYPED]
    done = subprocess.run([*command, "--follow-imports=silent"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
