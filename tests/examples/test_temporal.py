"""examples/temporal against a real Temporal server and real hosts."""

import hmac
import json
import uuid

import pytest

from tests.clients.drivers import BUILT
from tests.deploy.mounted import SIGNING_KEY
from tests.examples.pool import ROOT, Pool, free_address, program, running
from tests.support.host import Host, wait_for
from tests.support.pages import fenced, run_script

pytestmark = BUILT


def start_step(temporal, queue, *plan, block="Act", value=None, **settings):
    """Returns the workflow, and the book in which its block notes each attempt."""
    book = uuid.uuid4().hex
    step = {"block": block, "input": {"book": book, "plan": plan, "value": value}, **settings}
    return temporal.start(queue, "RunStep", step), book


class Steady:
    """One worker and one host, for the tests that harm neither."""

    def __init__(self, temporal, pool):
        self.temporal, self.journal = temporal, pool.journal

    def start(self, *plan, **settings):
        return start_step(self.temporal, "steady", *plan, **settings)


@pytest.fixture(scope="module")
def steady(temporal, tmp_path_factory):
    with (
        Pool(tmp_path_factory.mktemp("steady")) as pool,
        temporal.worker("steady", pool, pool.start("only").address),
    ):
        yield Steady(temporal, pool)


def test_the_rows_are_signed_although_a_host_is_killed_in_mid_run(temporal, pool):
    victim, survivor = pool.start("victim"), pool.start("survivor")
    table = "name;sum\r\n" + "".join(f"Größe {n};{n},50\r\n" for n in range(40))
    job = {"csv": table, "template": "{{ name }} owes {{ sum }}", "credential": "signing"}
    with temporal.worker("rows", pool, victim.address, survivor.address):
        workflow = temporal.start("rows", "SignRows", job)
        wait_for(lambda: pool.journal("signing", "victim"), 60)
        victim.process.kill()
        result = workflow.result()

    messages = [f"Größe {n} owes {n},50" for n in range(40)]
    assert result == [
        {
            "message": m,
            "signature": hmac.new(SIGNING_KEY.encode(), m.encode(), "sha256").hexdigest(),
        }
        for m in messages
    ]
    lost, finished = (
        {entry["node_exec_id"] for entry in pool.journal("signing", name)}
        for name in ("victim", "survivor")
    )
    assert lost <= finished and len(finished) == 40


def test_values_cross_temporal_exactly(steady):
    workflow, book = steady.start(value=[9007199254740993, 1.0, "<ü>"], id="first")
    assert json.dumps(workflow.result()) == json.dumps({"value": [[9007199254740993, 1.0, "<ü>"]]})
    assert [entry["node_id"] for entry in steady.journal(book)] == ["first"]


@pytest.mark.parametrize(
    ("plan", "settings", "kind"),
    [
        ("transient", {}, "BLOCK_EXCEPTION"),
        ("final", {"retry_started": True}, "BLOCK_FAILED"),
        ("hang", {"timeout_seconds": 2}, "TIMEOUT"),
        ("large", {"retry_started": True}, "OUTPUTS_TOO_LARGE"),
    ],
)
def test_failures_that_are_final(steady, plan, settings, kind):
    workflow, book = steady.start(plan, **settings)
    assert workflow.failure_type() == kind
    assert len(steady.journal(book)) == 1


def test_a_workflow_that_opts_in_gets_a_retry_with_the_same_node_exec_id(steady):
    workflow, book = steady.start("transient", value=7, retry_started=True)
    assert workflow.result() == {"value": [7]}
    first, second = steady.journal(book)
    assert first == second


def test_an_unknown_block_is_not_tried_again(steady):
    failure = steady.start(block="Acts")[0].failure()["applicationFailureInfo"]
    assert (failure["type"], failure["nonRetryable"]) == ("REFUSED", True)


def test_invalid_input_fails_with_its_violations_and_asks_for_no_approval(steady):
    failure = steady.start(5, block="SensitiveAct")[0].failure()["applicationFailureInfo"]
    assert failure["type"] == "INVALID_INPUT"
    assert "/plan/0" in json.dumps(failure["details"])


def test_heartbeats_keep_long_runs_alive(steady):
    workflows = [
        steady.start(plan, value=7, heartbeat_seconds=5)[0] for plan in ("silent", "chatty")
    ]
    assert [workflow.result()["value"][-1] for workflow in workflows] == [7, 7]


def test_cancelling_the_workflow_cancels_the_block(steady):
    workflow, book = steady.start("hang")
    wait_for(lambda: steady.journal(book))
    workflow.ask("cancel")
    assert workflow.outcome()["status"] == "CANCELED"
    assert wait_for(lambda: steady.journal(book + ".stopped"))


@pytest.mark.parametrize("answer", ["true", "false", "cancel"])
def test_a_sensitive_action_waits_for_its_signal(steady, answer):
    workflow, book = steady.start(block="SensitiveAct", id="pay", value=7, approved=True)
    workflow.ask("signal", "--name", "approve/another-step", "--input", "true")
    wait_for(lambda: "APPROVAL_REQUIRED" in workflow.ask("show"))
    assert steady.journal(book) == []
    if answer == "cancel":
        workflow.ask("cancel")
        assert workflow.outcome()["status"] == "CANCELED"
    else:
        workflow.ask("signal", "--name", "approve/pay", "--input", answer)
    if answer == "false":
        assert workflow.failure_type() == "APPROVAL_DENIED"
    if answer == "true":
        assert workflow.result() == {"value": [7]}
    assert len(steady.journal(book)) == (answer == "true")


def test_no_host_is_a_reason_to_retry_and_a_host_that_dies_is_not(temporal, pool):
    address = free_address()
    with temporal.worker("late", pool, address):
        workflow, book = start_step(temporal, "late", "hang")
        wait_for(lambda: "NOT_SENT" in workflow.ask("describe"))
        host = pool.start("late", address)
        wait_for(lambda: pool.journal(book), 90)
        host.process.kill()
        assert workflow.failure_type() == "OUTCOME_UNKNOWN"


def test_after_a_temporal_worker_dies_only_a_workflow_that_opted_in_runs_again(temporal, pool):
    address = pool.start("only").address
    with temporal.worker("doomed", pool, address):
        (careful, once), (bold, twice) = (
            start_step(temporal, "doomed", "hang", heartbeat_seconds=5, retry_started=opted_in)
            for opted_in in (False, True)
        )
        wait_for(lambda: pool.journal(once) and pool.journal(twice))
    with temporal.worker("doomed", pool, address):
        assert "HEARTBEAT" in careful.failure()["timeoutFailureInfo"]["timeoutType"]
        assert bold.result() == {"value": [None]}
    assert (len(pool.journal(once)), len(pool.journal(twice))) == (1, 2)


def test_the_readme(temporal, tmp_path):
    """Its commands, except that the servers are those of the test, on free ports."""
    vault, _, *workflows = fenced(ROOT / "examples/temporal/README.md", "sh")
    tools, env = [ROOT / ".tools/deploy/bin"], {"HOME": str(tmp_path)}

    def shell(script):
        script = script.replace(
            "workflow execute", f"workflow execute --address {temporal.address}"
        )
        return run_script(script, tmp_path, tools=tools, env=env).stdout

    shell(vault)
    with (
        Host("--workers=1", "--vault=secrets.vault", "--key-file=vault.key", cwd=tmp_path) as host,
        running(program("temporal"), "-temporal", temporal.address, "-hosts", host.address),
    ):
        signed, counted = map(shell, workflows)
    assert hmac.new(b"example-signing-key", b"Grace owes 7", "sha256").hexdigest() in signed
    assert '"words":[4]' in counted
