"""A trigger's webhook, from its block to `show`, an export and the diff."""

import json
from dataclasses import replace
from pathlib import Path

from blockhost.contracts import export
from blockhost.contracts.diff import diff
from blockhost.model.catalog import Webhook
from tests.contracts.contracts import contract
from tests.support.host import Host, cli

TRACKER = Path(__file__).parents[1] / "compat/sample"
CLOSED = Webhook("tracker", "repo", "{project}", "events", "{event}")


def test_the_catalogue_publishes_it():
    with Host(TRACKER) as host:
        exported = cli("schema", "export", "--connect", host.address, "--allow-load-failures")
        shown = cli("show", "TicketClosedBlock", "--connect", host.address).stdout
    assert ["resource_format", "{project}"] in [line.split() for line in shown.splitlines()]
    blocks = export.loads(exported.stdout.encode()).blocks
    assert {block.name: block.webhook for block in blocks if block.webhook} == {
        "TicketClosedBlock": CLOSED,
        "TaskHeardBlock": Webhook("compass", "transcription+task+bot", "", "", "{event}"),
    }
    assert sum("webhook" in block for block in json.loads(exported.stdout)["blocks"]) == 2


def test_a_change_breaks_callers_unless_the_old_export_did_not_say():
    def changes(old, new):
        return [(change.breaking, change.message) for change in diff([old], [new]).changes]

    unsaid = replace(contract(), block_type="WEBHOOK")
    trigger = replace(unsaid, webhook=CLOSED)
    moved = replace(trigger, webhook=replace(CLOSED, webhook_type="org"))
    assert changes(unsaid, trigger) == changes(trigger, unsaid) == []
    message = 'its webhook\'s webhook_type changed from "repo" to "org"'
    assert changes(trigger, moved) == [(True, message)]
    assert (True, "it is no longer a trigger") in changes(trigger, contract())
