"""Block state behaves the same on a host, in `run_block` and in `Block.execute`."""

import json
from pathlib import Path

import pytest

from blockhost import APIKeyCredentials, BlockError, state
from blockhost.testing import RunError, clear_state, run_block
from tests.storage.blocks import keeper
from tests.support.host import Host, cli, frames_of, wait_for
from tests.support.pages import fenced
from tests.vault.kit import Vault

SECRET = "a-secret-of-some-length"
KEY = APIKeyCredentials(provider="acme", api_key=SECRET)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    vault = Vault(tmp_path_factory.mktemp("vault"))
    vault.set("key", SECRET)
    with Host(Path(keeper.__file__), *vault.flags, "--strict", "--max-workers", 1) as started:
        yield started


@pytest.fixture(params=["host", "run_block", "execute"])
def do(request):
    """Runs a block, and returns its values, or else the message of its failure."""
    host = request.param == "host" and request.getfixturevalue("host")

    async def run(action, value=None, user="", block="Keeper", keyed=False):
        data = {"do": action, "key": request.node.name, "value": value}
        context = {"user_id": user} if user else {}
        if host:
            credentials = {"credentials": "key"} if keyed else {}
            result = host.run(block, data, context=context, credentials=credentials)
            return result.error.message if result.error else result.values
        instance, given = getattr(keeper, block)(), {"credentials": KEY} if keyed else {}
        try:
            if request.param == "execute":
                return [value async for _, value in instance.execute(data, **context, **given)]
            result = await run_block(instance, data, context=context, credentials=given)
            return [output.value for output in result.outputs]
        except (BlockError, RunError) as error:
            return str(error)

    return run


async def test_each_user_has_its_own_and_runs_without_one_share(do):
    await do("set", 0, "ann")
    await do("set", [2**70, 0.1])
    found = [await do("get", user=user) for user in ("ann", "bob", "")]
    assert found == [[0], ["nothing"], [[2**70, 0.1]]]
    assert await do("nested", user="ann") == [0]
    await do("delete", user="ann")
    await do("set", None, "bob")
    assert [await do("get", user="ann"), await do("get", user="bob")] == [["nothing"], [None]]


async def test_synchronous_code_has_its_own_functions(do):
    assert await do("", {"é": 1}, block="SyncKeeper") == [{"é": 1}, "nothing"]
    assert "write `await state.get(...)`" in await do("blocking")


async def test_a_secret_is_never_stored(do):
    await do("set", keyed=True)
    assert await do("get") == ["[REDACTED]"]
    assert "cannot hold a secret" in await do("as_key", keyed=True)


async def test_the_largest_value_is_read_many_times_at_once_and_a_larger_one_is_refused(do):
    assert await do("many") == [20 * (2**20 - 2)]
    assert "larger than 1 MiB" in await do("set", "x" * (2**20 - 1))


async def test_what_a_run_left_behind_cannot_use_it(do):
    await do("leave")
    assert "after the run has ended" in await do("collect")
    assert await do("get") == ["nothing"]


def test_it_outlasts_a_cancelled_run_and_a_dead_worker(host):
    def run(action, key):
        return host.run("Keeper", {"do": action, "key": key, "value": "kept"})

    assert run("fork", "forked").values == [7]
    call = host.start("Keeper", {"do": "hang", "key": "cancelled"})
    next(frame for frame in frames_of(call) if frame.HasField("output"))
    call.cancel()
    wait_for(lambda: run("get", "cancelled").values == ["cleaned up"])
    assert run("die", "died").code == "WORKER_LOST"
    assert run("get", "cancelled").values + run("get", "died").values == ["cleaned up", "kept"]
    of_the_host = [line for line in host.log_lines() if "run_id" not in line]
    assert "Traceback" not in str(of_the_host)


async def test_it_is_out_of_reach_between_the_outputs_and_can_be_cleared():
    async for _ in keeper.Keeper().execute({"do": "set", "key": "k", "value": 1}):
        with pytest.raises(state.StateError, match="only within a run"):
            await state.get("k")
    clear_state()
    result = await run_block(keeper.Keeper, {"do": "get", "key": "k"})
    assert result.outputs[0].value == "nothing"


def test_the_example_of_the_page_passes_and_each_fixture_begins_with_none(tmp_path):
    [example] = fenced("docs/state.md", "python")
    (tmp_path / "one.py").write_text(example)
    (tmp_path / "two.py").write_text(example.replace("NewItems", "Other").replace("7c1f", "0000"))
    results = json.loads(cli("test", tmp_path, "--json").stdout)["results"]
    assert [result["status"] for result in results] == ["passed", "passed"]
