from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost.host.turnstile import Turnstile
from blockhost.model.limits import Limits

steps = st.lists(st.sampled_from(["arrive", "arrive", "start", "end", "cancel", 0.1, 0.6]))


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.integers(1, 4), st.integers(1, 4), steps.map(lambda few: few * 5))
def test_runs_pass_in_order_within_both_limits_however_late_they_start(most, rate, steps):
    turnstile, now = Turnstile(Limits(concurrency=most, rate=f"{rate}/s")), 0.0
    passed, unstarted, running, starts = [], [], [], []
    for number, step in enumerate(steps, 1):
        if step == "arrive":
            turnstile.waiting[number] = None
        elif step == "start" and unstarted:
            running.append(unstarted.pop())
            starts.append(now)
            turnstile.count(running[-1], now)
        elif step == "end" and running:
            turnstile.leave(running.pop(0))
        elif step == "cancel" and (unbegun := unstarted or list(turnstile.waiting)):
            turnstile.leave(unbegun.pop())
        elif isinstance(step, float):
            now += step
        while run := turnstile.let_pass(now):
            passed.append(run)
            unstarted.append(run)
        in_progress = len(unstarted) + len(running)
        in_window = len(unstarted) + sum(start + 1 > now for start in starts)
        assert in_progress <= most and in_window <= rate
        assert not turnstile.waiting or in_progress == most or in_window == rate
    assert passed == sorted(passed)
