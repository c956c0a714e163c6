"""The queue of notifications, filled faster than any client could read it."""

import logging
from types import SimpleNamespace

from blockhost.client import Log


async def test_logs_do_not_pile_up_and_the_client_learns_how_many_were_dropped():
    # Importing the SDK takes a second, which collecting the tests should not.
    from blockhost.mcp.reports import Reports

    sent = []

    async def send_log_message(level, text, *_):
        sent.append((level, text))

    session = SimpleNamespace(send_log_message=send_log_message)
    context = SimpleNamespace(session=session, meta=None, request_id=1)
    reports = Reports(context, "Chatty", logging.INFO, ())
    for _ in range(100):
        reports.on_log(Log(logging.INFO, "x" * 100_000, None, "", 0))
    reports.close()
    await reports.send()
    assert sent[:-1] == [("info", "x" * 100_000)] * 11
    assert sent[-1] == ("warning", "89 log lines were dropped, because they came too fast")
