"""The table of a worker's states, walked in full."""

import re

from blockhost.supervisor.scheduling.table import TABLE, Event, Occupancy, Phase, State, after
from tests.support.pages import ROOT


def reachable():
    seen, unvisited = set(), [State()]
    while unvisited:
        seen.add(state := unvisited.pop())
        unvisited += {after(state, event) for event in Event} - seen - {None}
    return seen


def test_every_event_phase_and_occupancy_can_occur():
    states = reachable()
    assert {state.phase for state in states} == set(Phase)
    assert {state.occupancy for state in states} == set(Occupancy)
    assert [event for event in Event if not any(after(state, event) for state in states)] == []


def test_a_phase_never_goes_back_and_a_leaving_worker_has_a_cause():
    for state in reachable():
        assert state.exit_cause or state.phase in (Phase.STARTING, Phase.SERVING)
        for following in filter(None, (after(state, event) for event in Event)):
            assert following.phase.value >= state.phase.value


def test_any_worker_can_die_and_its_cause_then_stays():
    for state in reachable():
        if state.phase is Phase.DYING:
            causes = {(after(state, event) or state).exit_cause for event in Event}
            assert causes == {state.exit_cause}
        else:
            assert after(state, Event.CRASH).phase is Phase.DYING


def test_the_architecture_page_shows_this_table():
    page = (ROOT / "docs/architecture.md").read_text()
    shown = {
        event: [re.findall(r"[a-z]+", cell) for cell in cells]
        for event, *cells in re.findall(r"(?m)^\| `([A-Z]+)` \|.*?\|(.*?)\|(.*?)\|(.*?)\|$", page)
    }

    def names(parts):
        return [part.name.lower() for part in parts]

    assert shown == {
        event.name: [
            ["any"] if len(rule.phases) == len(Phase) else names(rule.phases),
            names([rule.occupancy]) if rule.occupancy else ["any"],
            names(rule.changes),
        ]
        for event, rule in TABLE.items()
    }
