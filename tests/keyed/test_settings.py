"""The flags of the run store, the bound of the store in memory, and the page's examples."""

import re

import pytest

from blockhost._errors import ConfigError
from blockhost.cli.serve import serve as serve_command
from blockhost.cli.store_options import take_store_settings
from blockhost.storage.runs.opening import database_for
from blockhost.testing import run_block
from tests.keyed.blocks.journal import Steps
from tests.keyed.kit import Work, is_refused, refusal, serve
from tests.support.host import Host, wait_for
from tests.support.pages import DOCUMENTED_ADDRESS, ROOT, fenced, run_script
from tests.support.session import Session, start


def database(*flags):
    params = serve_command.make_context("serve", list(flags)).params
    return database_for(take_store_settings(params))


@pytest.mark.parametrize(
    "url",
    [
        "runs.db",
        "sqlite:",
        "mysql://ann:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
        "postgresql://ann:x@hunter2@127.0.0.1/db",
        "postgresql://ann:hunter2/x@127.0.0.1/db",
        "postgresql://ann:hunter2%zz@127.0.0.1/db",
        "postgresql://ann:hunter2",
        "postgresql://127.0.0.1/db?hunter2",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(ConfigError, match="--state") as caught:
        database("--state", url)
    assert "hunter2" not in caught.value.message + caught.value.hint


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("sqlite:/data/runs.db", "sqlite:/data/runs.db"),
        ("sqlite:///data/runs.db\n", "sqlite:/data/runs.db"),
        ("postgres://ann:hunter2@127.0.0.1/db", "postgres://****@127.0.0.1/db"),
        ("postgresql://127.0.0.1/db?password=hunter2", "postgresql://127.0.0.1/db"),
    ],
)
def test_a_store_is_named_without_its_password(url, name):
    assert database("--state", url).name == name


def test_a_full_store_refuses_new_keys_and_forgets_none(tmp_path):
    with serve("", "--max-state-memory", "2MB") as host:
        kept = Work(tmp_path, {"text": 500_000, "times": 2})
        assert kept.run(host).code == "DONE"
        cut_short = Work(tmp_path, {"text": 100_000, "times": 20}).run(host)
        assert cut_short.code == "RESOURCE_LIMIT" and 0 < len(cut_short.values) < 8
        status, message = refusal(lambda: Work(tmp_path).run(host))
        assert status == "RESOURCE_EXHAUSTED" and "--max-state-memory" in message
        assert len(kept.run(host).values) == 2 and kept.times("began") == 1
        assert host.run("Steps", Work(tmp_path, {"set": "k", "size": 99}).input).code == "DONE"
        too_much = host.run("Steps", Work(tmp_path, {"set": "k", "size": 900_000}).input)
        assert "--max-state-memory" in too_much.error.message


@pytest.mark.slow
@pytest.mark.slow
def test_the_calls_that_follow_runs_are_bounded(tmp_path):
    work = Work(tmp_path, {"wait": "go"})
    with serve("", "--max-runs", 256) as host:
        _, frames = work.begin(host)
        with Session(host.channel) as session:
            ids = range(1, 1024)
            session.send(*(start(id, "Steps", work.input, idempotency_key=work.key) for id in ids))
            session.read_until(lambda: len(session.frames) == len(ids) or session.refusals)
            assert not session.refusals
            for act in (work.attach, work.start):
                status, message = refusal(lambda act=act: next(act(host)))
                assert status == "UNAVAILABLE" and "1,024 calls" in message
        wait_for(lambda: not is_refused(lambda: next(work.attach(host))))
        work.let()
        assert list(frames)[-1].HasField("done")


def test_a_key_expires_only_after_its_run_has_ended(tmp_path):
    with serve("", "--keep-runs", "500ms") as host:
        running, ended = Work(tmp_path, {"wait": "go"}), Work(tmp_path)
        running.begin(host)
        ended.run(host)
        wait_for(lambda: is_refused(lambda: ended.status(host)) == "NOT_FOUND")
        assert not running.has_ended(host)
        assert ended.run(host).code == "DONE" and ended.times("began") == 2
        running.let()


async def test_a_test_can_give_a_block_its_key_and_index(tmp_path):
    input = Work(tmp_path, {"tell": "context"}).input
    keyed = await run_block(Steps, input, context={"idempotency_key": "k/3", "batch_index": 3})
    plain = await run_block(Steps, input)
    assert [each.outputs[0].value for each in (keyed, plain)] == [["k/3", 3], [None, None]]


@pytest.mark.toolchains
def test_the_commands_on_the_page(tmp_path):
    with Host("--workers", 1) as host:
        script = fenced("docs/keyed-runs.md", "sh")[0].replace(DOCUMENTED_ADDRESS, host.address)
        printed = run_script(script, tmp_path, tools=[ROOT / ".tools/grpcurl/bin"]).stdout
    run_ids = re.findall(r'"run_id": "(.*)"', printed)
    assert run_ids == run_ids[:1] * 3
    assert printed.count('"attached": true') == printed.count("RUN_STATE_DONE") == 1
