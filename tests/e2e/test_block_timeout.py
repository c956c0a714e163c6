"""A block's own `execution_timeout_seconds`, on a host."""

import pytest

from tests.discovery.harness import block, write
from tests.support.host import Host

FOREVER = "await __import__('asyncio').Event().wait()"


def limited(name, seconds):
    init = f"self.execution_timeout_seconds = {seconds}"
    return block(name, init=init, value=FOREVER)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    files = {"short.py": limited("Short", 0.05), "long.py": limited("Long", 600)}
    with Host(write(tmp_path_factory.mktemp("blocks"), files), "--strict") as started:
        yield started


@pytest.mark.parametrize("timeout", [None, 60])
def test_it_ends_the_run_after_the_block_has_started(host, timeout):
    result = host.run("Short", timeout=timeout)
    assert (result.code, result.error.block_started) == ("TIMEOUT", True)
    assert "0.05 s" in result.error.message


def test_a_shorter_timeout_of_the_request_applies_too(host):
    result = host.run("Long", timeout=0.1)
    assert (result.code, "0.1 s" in result.error.message) == ("TIMEOUT", True)
