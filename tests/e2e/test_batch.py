"""RunBatch keeps the guarantees of Run for each item."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.batches import results, start
from tests.support.host import Host, wait_for
from tests.support.probes import BLOCKS, lines, refusal, settles


def test_every_index_gets_its_own_run(host):
    inputs = [{"value": n, "count": 2} for n in range(3000)]
    inputs[7] = "{"
    found = results(start(host, "Count", inputs))
    assert found.pop(7).code == "INVALID_INPUT"
    assert [r.values for r in found] == [[[n, 0], [n, 1]] for n in range(3000) if n != 7]
    assert len({result.run_id for result in found}) == 2999


def test_generated_ids_are_per_item(host):
    found = results(start(host, "Context", [{}] * 3, context={"graph_id": "g"}))
    assert {result.values[0]["graph_id"] for result in found} == {"g"}
    assert len({result.values[0]["node_exec_id"] for result in found}) == 3


def test_large_values_of_several_items_stay_whole(host):
    found = results(start(host, "Large", [{"value": c, "count": 5_000_000} for c in "abc"]))
    assert [result.values for result in found] == [[c * 5_000_000] for c in "abc"]


def test_the_timeout_counts_from_each_items_own_start(host):
    inputs = [{"seconds": 600}, {}, {}]
    found = results(start(host, "Count", inputs, concurrency=1, timeout=1.5))
    assert [result.code for result in found] == ["TIMEOUT", "DONE", "DONE"]


def test_bad_batches_are_refused_and_an_empty_one_is_not(host):
    assert results(start(host, "Echo", [])) == []
    assert refusal(start(host, "Echo", [{}], input_json="{}"))[0] == "INVALID_ARGUMENT"
    assert refusal(start(host, "Echo", [{}], concurrency=-1))[0] == "INVALID_ARGUMENT"
    assert refusal(start(host, "Nobody", [{}]))[0] == "NOT_FOUND"


def test_concurrency_is_kept_and_a_cancel_reaches_every_item(host, journal):
    call = start(host, "Wait", [{"journal": journal}] * 50, concurrency=5)
    wait_for(lambda: len(lines(journal)) == 5)
    call.cancel()
    wait_for(lambda: lines(journal).count("cleaned") == 5)
    assert lines(journal).count("began") == 5


def test_an_unread_batch_stops_beginning_items(host, journal):
    call = start(host, "Echo", [{"journal": journal, "value": "x" * 1000, "count": 100}] * 5000)
    wait_for(lambda: lines(journal))
    settles(lambda: len(lines(journal)))
    assert len(lines(journal)) < 2500
    call.cancel()


def test_a_batch_spreads_over_the_workers():
    with Host(BLOCKS, "--workers", 2) as host:
        wait_for(lambda: len({r.values[0] for r in results(start(host, "Pid", [{}] * 500))}) > 1)


def test_batches_leave_slots_for_single_calls(gate):
    with Host(BLOCKS, "--max-runs", 8) as host:
        calls = []
        for _ in range(3):
            call = start(host, "Wait", [{"gate": gate}] * 20, concurrency=100)
            calls.append((next(call), call))
        assert refusal(start(host, "Echo", [{}]))[0] == "UNAVAILABLE"
        assert host.run("Echo").code == "DONE"
        gate.touch()
        for first, call in calls:
            assert [result.code for result in results([first, *call])] == ["DONE"] * 20


def test_a_backlog_of_one_block_does_not_starve_another():
    with Host(BLOCKS, "--isolation", "exclusive", "--workers", 1, "--max-workers", 2) as host:
        call = start(host, "Count", [{"seconds": 0.05}] * 5000)
        wait_for(lambda: any(f.HasField("done") for item in next(call).items for f in item.frames))
        with ThreadPoolExecutor(1) as reader:
            reading = reader.submit(list, call)
            code = host.run("Echo", timeout=30).code
            assert not reading.done()
            call.cancel()
        assert code == "DONE"


def test_a_crash_stops_no_other_item_and_none_runs_twice(tmp_path):
    faults = ["exit" if n % 10 == 3 else "value" for n in range(40)]
    inputs = [{"value": fault, "journal": tmp_path / str(n)} for n, fault in enumerate(faults)]
    with Host(BLOCKS) as host:
        codes = [result.code for result in results(start(host, "Misbehave", inputs))]
    assert codes == ["WORKER_LOST" if fault == "exit" else "BLOCK_FAILED" for fault in faults]
    assert [lines(data["journal"]) for data in inputs] == [["began"]] * 40


@pytest.mark.slow
def test_every_index_gets_a_final_frame_on_drain(journal):
    with Host(BLOCKS, "--drain-seconds", 0) as host:
        call = start(host, "Wait", [{"journal": journal}] * 3 + ["{}"] * 99_997, concurrency=3)
        wait_for(lambda: len(lines(journal)) == 3)
        host.process.terminate()
        responses = list(call)
        assert host.process.wait(30) == 0
    found = results(responses)
    assert [result.code for result in found] == ["SHUTTING_DOWN"] * 100_000
    assert [result.error.block_started for result in found] == [True] * 3 + [False] * 99_997
