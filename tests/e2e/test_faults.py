"""Faults that end a run and leave its worker alive."""

import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.host import wait_for
from tests.support.probes import Running, is_dead, lines


@pytest.mark.parametrize(
    ("fault", "code", "exception", "text"),
    [
        ("sys.exit", "BLOCK_EXCEPTION", "SystemExit", "sys.exit(2)"),
        ("sys.exit in a task", "BLOCK_EXCEPTION", "SystemExit", "sys.exit(4)"),
        ("interrupt", "BLOCK_EXCEPTION", "KeyboardInterrupt", "KeyboardInterrupt"),
        ("cancelled", "BLOCK_EXCEPTION", "CancelledError", "nobody cancelled"),
        ("cancel itself", "BLOCK_EXCEPTION", "CancelledError", "nobody cancelled"),
        ("no text", "BLOCK_EXCEPTION", "RuntimeError", "RuntimeError"),
        ("long text", "BLOCK_EXCEPTION", "RuntimeError", "bytes in all"),
        ("surrogate", "BLOCK_EXCEPTION", "RuntimeError", "half \\ud800 a pair"),
        ("unprintable", "BLOCK_EXCEPTION", "Unprintable", "Unprintable"),
        ("key", "BLOCK_EXCEPTION", "KeyError", "KeyError: 'k'"),
        ("value", "BLOCK_FAILED", "ValueError", "no good"),
        ("connection", "BLOCK_EXCEPTION", "ConnectionResetError", "reset"),
    ],
)
def test_an_exception_is_one_bounded_error_frame(host, fault, code, exception, text):
    result = host.run("Misbehave", {"value": fault})
    error = result.error
    assert (result.code, error.exception_type, error.block_started) == (code, exception, True)
    assert text in error.message
    assert len(error.message.encode()) <= 8192
    assert error.retryable is (fault == "connection")
    assert error.usage.output_count == 1
    assert not is_dead(result.values[0])


@pytest.mark.parametrize(
    ("what", "code", "text"),
    [
        ("error", "BLOCK_FAILED", "it broke"),
        ("empty error", "BLOCK_FAILED", "without a message"),
        ("bare", "INVALID_OUTPUT", "instead of a pair"),
        ("triple", "INVALID_OUTPUT", "tuple of 3"),
        ("number name", "INVALID_OUTPUT", "must be a string"),
        ("undeclared", "INVALID_OUTPUT", "nowhere"),
        ("mismatch", "INVALID_OUTPUT", "pid"),
        ("nan", "INVALID_OUTPUT", "value"),
    ],
)
def test_a_bad_yield_ends_the_run_after_earlier_outputs(host, journal, what, code, text):
    result = host.run("Yields", {"value": what, "journal": journal})
    assert (result.values, result.code) == (["first"], code)
    assert text in result.error.message
    assert lines(journal) == ["cleaned"]


def test_a_run_that_is_no_generator_is_explained(host):
    assert "must yield" in host.run("Returns").error.message


def test_a_block_cannot_stop_the_loop(host):
    assert host.run("Misbehave", {"value": "stop the loop"}).values[-1] == "survived"


def test_a_blocks_own_timeout_reaches_it_while_it_is_paused(host, gate):
    running = Running(host, "OwnTimeout", {"gate": gate})
    host.run("Count", {"count": 2, "seconds": 0.2})
    gate.touch()
    assert running.finish().values[-1] == "caught"


def test_a_signal_handler_cannot_tear_a_frame(host):
    result = host.run("Alarm", {"count": 20, "seconds": 0.001})
    assert result.values == ["x" * 2_500_000] * 20


def test_a_forked_child_does_not_disturb_its_worker(host):
    assert host.run("Fork").values == [0]


def test_the_traceback_goes_to_the_log_and_not_to_the_caller(host):
    result = host.run("Misbehave", {"value": "key"}, context={"node_exec_id": "step-1"})

    def ending():
        return [x for x in host.log_lines() if x.get("run_id") == result.run_id and "outcome" in x]

    (line,) = wait_for(ending)
    assert "wild.py" in line["traceback"]
    assert "wild.py" not in result.error.message
    assert (line["node_exec_id"], line["outcome"]) == ("step-1", "BLOCK_EXCEPTION")


def test_prints_and_logs_go_to_their_own_run(host):
    runs = {
        name: Running(host, "Talk", {"value": name, "seconds": 0.1}, outputs=0, log_level=level)
        for name, level in [("a", "LOG_LEVEL_DEBUG"), ("b", "LOG_LEVEL_WARNING"), ("c", None)]
    }
    results = {name: running.finish() for name, running in runs.items()}
    assert [(log.level, log.message) for log in results["a"].logs] == [
        (pb.LOG_LEVEL_INFO, "printed a"),
        (pb.LOG_LEVEL_DEBUG, "debug a"),
        (pb.LOG_LEVEL_ERROR, "error a"),
        (pb.LOG_LEVEL_WARNING, "threaded a"),
        (pb.LOG_LEVEL_INFO, "unfinished"),
    ]
    assert results["a"].logs[0].time.seconds > 1_700_000_000
    assert [log.message for log in results["b"].logs] == ["error b", "threaded b"]
    assert results["c"].logs == []
    wanted = {("printed c", results["c"].run_id), ('{"ready": "raw one"}', None)}
    wait_for(lambda: wanted <= {(x["message"], x.get("run_id")) for x in host.log_lines()})
