"""examples/temporal against a real Temporal server and real hosts."""

import hmac
import json
import uuid
from hashlib import sha256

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


def pending(workflow):
    """Returns what Temporal knows of the activity that the workflow waits for."""
    return next(iter(json.loads(workflow.ask("describe")).get("pendingActivities", [])), {})


class Steady:
    """One worker and one host, for the tests that harm neither."""

    def __init__(self, temporal, pool):
        self.temporal, self.journal, self.open_gate = temporal, pool.journal, pool.open_gate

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
    flags = pool.shared_state, "--host-lost-after=3s"
    victim, survivor = pool.start("victim", *flags), pool.start("survivor", *flags)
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
        ("many", {"retry_started": True}, "OUTPUTS_TOO_LARGE"),
    ],
)
def test_failures_that_are_final(steady, plan, settings, kind):
    workflow, book = steady.start(plan, **settings)
    assert workflow.failure_type() == kind
    assert len(steady.journal(book)) == 1


def test_a_workflow_that_opts_in_runs_again_under_the_next_key(steady):
    workflow, book = steady.start("transient", "transient", value=7, retry_started=True)
    assert workflow.result() == {"value": [7]}
    (execution,) = {entry["node_exec_id"] for entry in steady.journal(book)}
    assert [entry["key"] for entry in steady.journal(book)] == [
        f"{execution}/{number}" for number in (1, 2, 3)
    ]


def test_a_failure_before_the_block_is_tried_again_without_opting_in(steady):
    holder, held = steady.start("gate", block="LimitedAct")
    wait_for(lambda: steady.journal(held), 90)
    workflow, book = steady.start(block="LimitedAct", timeout_seconds=0.2, attempts=2)
    assert workflow.failure_type() == "TIMEOUT"
    assert "MAXIMUM_ATTEMPTS_REACHED" in workflow.ask("result")
    assert steady.journal(book) == []
    steady.open_gate(held)
    assert holder.result() == {"value": ["before", None]}


def test_retry_after_is_the_next_delay(steady):
    workflow, book = steady.start("later", retry_started=True)
    wait_for(lambda: "lastFailure" in pending(workflow), 90)
    # Temporal reports the time between two readings of its clock.
    delay = float(pending(workflow)["currentRetryInterval"].removesuffix("s"))
    assert delay == pytest.approx(4321, abs=60)
    workflow.ask("cancel")
    assert workflow.outcome()["status"] == "CANCELED"
    assert len(steady.journal(book)) == 1


def test_html_that_go_would_escape_passes_as_a_file_and_its_block_runs_once(steady):
    workflow, book = steady.start("html", value={"$stored": "data", "and": 1}, retry_started=True)
    page, awkward = workflow.result()["value"]
    assert page.keys() == awkward.keys() == {"$stored"}
    assert len(steady.journal(book)) == 1

    quoted = '{"$stored":"data"}'
    measured = steady.start("measure", value=[page, {"in": awkward}, quoted])[0].result()
    given = [{"page": "<&>" * 2**18}, {"in": {"$stored": "data", "and": 1}}, quoted]
    assert measured == {"value": [sha256(json.dumps(given).encode()).hexdigest()]}


def test_a_stored_value_that_is_gone_fails_the_step(steady):
    workflow, book = steady.start(value={"$stored": "gone"})
    assert "load a stored value" in workflow.failure()["message"]
    assert steady.journal(book) == []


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
    workflow, book = steady.start("transient", "hang", retry_started=True)
    wait_for(lambda: len(steady.journal(book)) == 2, 90)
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


def test_no_host_is_a_reason_to_retry_and_a_lost_host_only_after_opting_in(temporal, pool):
    address = free_address()
    with temporal.worker("late", pool, address):
        (careful, once), (bold, twice) = (
            start_step(temporal, "late", "hang", retry_started=opted_in)
            for opted_in in (False, True)
        )
        wait_for(lambda: "NOT_SENT" in careful.ask("describe"))
        host = pool.start("old", pool.shared_state, address=address)
        wait_for(lambda: pool.journal(once) and pool.journal(twice), 90)
        host.process.kill()
        host.process.wait()
        pool.start("new", pool.shared_state, address=address)
        assert careful.failure_type() == "HOST_LOST"
        assert bold.result() == {"value": [None]}
    assert (len(pool.journal(once)), len(pool.journal(twice))) == (1, 2)


def test_after_a_temporal_worker_is_killed_no_block_runs_again(temporal, pool):
    """The second worker calls another host, which has the same run store."""
    first, second = (pool.start(name, pool.shared_state).address for name in ("first", "second"))

    def start(plan, **settings):
        return start_step(temporal, "doomed", plan, value=7, heartbeat_seconds=5, **settings)

    with temporal.worker("doomed", pool, first):
        steps = [start("gate"), start("gate", retry_started=True), start("gate"), start("hang")]
        wait_for(lambda: all(pool.journal(book) for _, book in steps), 90)
    *waiting, (ended, ended_book), (cancelled, cancelled_book) = steps
    pool.open_gate(ended_book)
    cancelled.ask("cancel")

    with temporal.worker("doomed", pool, second):
        for workflow, book in waiting:
            wait_for(lambda w=workflow: pending(w).get("attempt", 1) > 1, 90)
            pool.open_gate(book)
        for workflow in (ended, *(workflow for workflow, _ in waiting)):
            assert workflow.result() == {"value": ["before", 7]}
        assert cancelled.outcome()["status"] == "CANCELED"
        wait_for(lambda: pool.journal(cancelled_book + ".stopped"), 90)
    assert [[entry["host"] for entry in pool.journal(book)] for _, book in steps] == [["first"]] * 4


def test_a_host_with_another_run_store_does_not_repeat_the_block(temporal, pool):
    first, second = (pool.start(name).address for name in ("first", "second"))
    with temporal.worker("astray", pool, first):
        workflow, book = start_step(temporal, "astray", "gate", heartbeat_seconds=5)
        wait_for(lambda: pool.journal(book) and "heartbeatDetails" in pending(workflow), 90)
    with temporal.worker("astray", pool, second):
        assert "--state" in workflow.failure()["message"]
    pool.open_gate(book)  # The first host would otherwise wait for the run as it drains.
    assert len(pool.journal(book)) == 1


def test_the_readme(temporal, tmp_path):
    """Its commands, except that the servers are those of the test, on free ports."""
    vault, servers, *workflows = fenced(ROOT / "examples/temporal/README.md", "sh")
    tools, env = [ROOT / ".tools/deploy/bin"], {"HOME": str(tmp_path)}

    def shell(script):
        script = script.replace(
            "workflow execute", f"workflow execute --address {temporal.address}"
        )
        return run_script(script, tmp_path, tools=tools, env=env).stdout

    shell(vault)
    flags = servers.splitlines()[1].split()[4:]  # Those after "blockhost serve --listen ADDRESS".
    with (
        Host("--workers=1", *flags, cwd=tmp_path) as host,
        running(program("temporal"), "-temporal", temporal.address, "-hosts", host.address),
    ):
        signed, counted = map(shell, workflows)
    assert hmac.new(b"example-signing-key", b"Grace owes 7", "sha256").hexdigest() in signed
    assert '"words":[4]' in counted
