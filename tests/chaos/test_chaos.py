"""The short form of `make chaos`, and proof that its judge notices each broken promise."""

import pytest
from msgspec.structs import replace

from tests.chaos import chaos
from tests.chaos.judge import Execution, problem_with
from tests.chaos.plan import Ending, Job, Sighting


@pytest.mark.toolchains
@pytest.mark.timeout(900)
def test_no_key_runs_twice_and_all_callers_agree_whatever_is_killed():
    verdict = chaos.run(seed=1, keys=400, rounds=1, durable=False)
    assert verdict["problems"] == [], verdict


def ended(code, digest="d", block_started=True):
    return Ending(code, block_started, digest)


JOB = Job("", outputs=2, pause=0.0, padding=5, fails=False, gate="")
OUTPUTS = [("t:0:", 5), ("t:1:", 5)]
FIRST = Sighting("k", "run", 0, 0, "r", False, OUTPUTS, ended("DONE"))
REPEAT = replace(FIRST, attached=True)
UNBEGUN = Sighting("k", "run", 0, 0, "earlier", False, [], ended("CANCELLED", "e", False))


def judged(*sightings, times=1, has_finished=True):
    return problem_with(JOB, sightings, [Execution("t", 1)] * times, has_finished, False)


def test_the_judge_accepts_calls_that_were_cut_off_resumed_or_freed_the_key():
    cut = replace(REPEAT, outputs=OUTPUTS[:1], ending=None)
    resumed = replace(REPEAT, skipped=1, outputs=OUTPUTS[1:])
    assert judged(UNBEGUN, FIRST, cut, resumed) == ""


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"run_id": "other"}, "several runs"),
        ({"attached": False}, "that they began it"),
        ({"ending": ended("HOST_LOST")}, "different endings"),
        ({"ending": ended("DONE", "other")}, "different endings"),
        ({"ending": ended("DONE", block_started=False)}, "never began"),
        ({"outputs": OUTPUTS[:1]}, "different counts"),
        ({"outputs": OUTPUTS * 2, "ending": None}, "different counts"),
        ({"outputs": OUTPUTS[::-1]}, "did not yield"),
        ({"outputs": [("t:0:", 4)], "ending": None}, "did not yield"),
    ],
)
def test_the_judge_notices_a_caller_who_saw_something_else(change, problem):
    assert problem in judged(FIRST, replace(REPEAT, **change))


def test_the_judge_holds_callers_to_the_journal():
    assert "ran 2 times" in judged(FIRST, times=2)
    assert "did not yield" in judged(FIRST, times=0)
    assert "ended early" in judged(FIRST, has_finished=False)
    assert "nobody was told" in judged(replace(FIRST, ending=None))
    assert "nothing explains" in judged(replace(FIRST, ending=ended("CANCELLED")))
