"""When the front holds single runs back, with clocks and a timer that the test moves."""

import pytest

from blockhost.supervisor import gathering
from blockhost.supervisor.scheduling.states import WorkerState


class Front:
    now, worked, flushes, tickets, timer = 100.0, 0.0, 0, 0, None

    def __init__(self, monkeypatch):
        monkeypatch.setattr(gathering, "monotonic", lambda: self.now)
        monkeypatch.setattr(gathering, "process_time", lambda: self.worked)
        monkeypatch.setattr(gathering.asyncio, "get_running_loop", lambda: self)
        self.worker = WorkerState(self.now)
        self.gathering = gathering.Gathering(self.flush)

    def call_later(self, seconds, *call):
        assert self.timer is None
        self.timer = (seconds, *call)
        return self

    def call_soon(self, *call):
        self.call_later(0, *call)

    def cancel(self):
        self.timer = None

    def flush(self):
        self.flushes += 1

    def arrive(self, count, apart=1e-4):
        """Returns whether each of these runs is held. The earlier runs have ended."""
        self.worker.runs.clear()
        held = []
        for _ in range(count):
            self.now, self.tickets = self.now + apart, self.tickets + 1
            self.worker.runs[self.tickets] = None
            held.append(self.gathering.holds(self.worker, self.tickets))
        return held

    def end_hold(self, busy):
        (seconds, release, *args), self.timer = self.timer, None
        self.now, self.worked = self.now + seconds, self.worked + busy * seconds
        release(*args)


@pytest.fixture
def front(monkeypatch):
    return Front(monkeypatch)


def test_one_caller_is_never_held(front):
    assert [front.arrive(1) for _ in range(50)] == [[False]] * 50


def test_a_busy_front_goes_on_holding_until_the_runs_stop_coming(front):
    assert front.arrive(5) == [False, True, True, True, True]
    for _ in range(10):
        front.end_hold(busy=0.9)
        assert front.arrive(5) == [True] * 5
    front.end_hold(busy=0.9)
    front.now += 0.1
    assert (front.arrive(1), front.flushes, front.timer) == ([False], 11, None)


def test_enough_runs_leave_at_once_and_hold_no_later_run(front):
    front.arrive(40, apart=1e-5)
    assert front.timer[0] == 0
    front.end_hold(busy=1)
    assert (front.flushes, front.arrive(1)) == (1, [False])


def test_other_work_does_not_keep_one_caller_held(front):
    front.arrive(5)
    front.end_hold(busy=1)
    assert front.arrive(1) == [True]
    front.end_hold(busy=1)
    assert front.arrive(1) == [False]


def test_a_front_with_time_to_spare_gives_up_holding_for_a_while(front):
    for _ in range(3):
        assert front.arrive(5)[-1]
        front.end_hold(busy=0.1)
    assert front.arrive(5) == [False] * 5
    front.now += 2
    assert front.arrive(5)[-1]
