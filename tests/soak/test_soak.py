"""A short soak, and proof that each of the soak's checks can fail."""

import math
import random

import pytest

from tests.soak.journal import Journal, Seen
from tests.soak.levels import Level, growth
from tests.soak.mix import BLOCK_NAMES, deal
from tests.soak.soak import soak


@pytest.mark.slow
async def test_a_short_soak(tmp_path):
    counts, problems = await soak(tmp_path, calls=2000, kills=4, seed=7, rounds=2, timed=False)
    assert problems == []
    assert counts["singles"] + counts["batches"] == 2000
    assert all(counts[kind] for kind in ("cancelled calls", "kills", "TIMEOUT", "DONE"))
    assert 0 < counts["singles on the session"] < counts["singles"]


def test_a_round_has_as_many_calls_as_asked_and_every_block():
    plans = deal(random.Random(1), 1000, damaging=True)
    assert (len(plans), sorted({plan.block for plan in plans})) == (1000, BLOCK_NAMES)


def test_a_leak_is_noticed_and_one_high_reading_is_not():
    def levels(*descriptors):
        return [Level(50, 40, 50, count, 9, 1, 3) for count in descriptors]

    assert growth(levels(40, 42, 44)) == ["descriptors grew from 40 to 44"]
    assert growth(levels(40, 40, 40, 40, 40, 90)) == []


BEGAN = "began 7 500 11.0\n"
CANCELLED = {"code": "", "ended_at": math.inf}
LOST = {"code": "WORKER_LOST"}


@pytest.mark.parametrize(
    ("lines", "seen", "kills", "problem"),
    [
        (BEGAN, {}, {}, None),
        (BEGAN + "began 7 501 11.5\n", {}, {}, "began twice"),
        ("", {}, {}, "had a result but never began"),
        (BEGAN, {"ended_at": 10.9}, {}, "began after its final frame"),
        (BEGAN + "acted 7 500 12.1\n", {}, {}, "acted after its final frame"),
        (BEGAN + "began 6 500 11.0\n", {}, {}, "began after its round was over"),
        (BEGAN, {"code": "TIMEOUT", "block_started": False}, {}, "block_started was false"),
        ("", {"code": "TIMEOUT", "block_started": False}, {}, None),
        (BEGAN, CANCELLED, {}, "had no final frame"),
        (BEGAN, {**CANCELLED, "cancelled_at": 10.9}, {}, None),
        (BEGAN, {**CANCELLED, "cancelled_at": 10.5}, {}, "began after its cancel"),
        (BEGAN, LOST, {500: 11.5}, None),
        (BEGAN, LOST, {501: 11.5}, "did not kill"),
        (BEGAN, LOST, {500: 12.5}, "did not kill"),
        ("", LOST, {501: 11.5}, None),
        ("", LOST, {501: 2.0}, "did not kill"),
    ],
)
def test_the_journal_finds_each_broken_promise(tmp_path, lines, seen, kills, problem):
    journal = Journal(tmp_path / "journal", cancel_allowance=0.25)
    (tmp_path / "journal").write_text(lines)
    journal.runs[7] = Seen("Tiny", sent_at=10.0, **{"code": "DONE", "ended_at": 12.0, **seen})
    journal.kills.update(kills)
    assert [problem in found for found in journal.audit()] == ([True] if problem else [])
    assert (journal.runs, journal.audit()) == ({}, [])
