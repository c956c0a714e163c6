"""Secrets that a block on a real host shortens, wraps or puts into a key."""

import base64
import re

from tests.support.host import wait_for


def test_no_piece_reaches_the_caller_or_the_log(office):
    result = office.run(
        "Spill",
        credentials={"credentials": "staff-key"},
        log_level="LOG_LEVEL_DEBUG",
        metadata=[("authorization", "Bearer token-of-staff")],
    )
    assert result.code == "INVALID_OUTPUT"
    assert result.error.violations[0].path.endswith("/[REDACTED] [REDACTED]")
    assert "...[REDACTED]" in result.values[0]
    assert result.values[1] == office.passed  # A variable is hidden only in errors and logs.
    wait_for(lambda: "spilt in eu-central-1" in office.log())
    told = f"{result.error} {result.logs} {result.values[0]} {office.log()}"
    for secret in (office.key, office.passed):
        for form in (secret, base64.b64encode(secret.encode()).decode()):
            assert [piece for piece in re.findall("(?=(.{8}))", form) if piece in told] == []
