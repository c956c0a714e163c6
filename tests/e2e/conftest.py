import pytest

from tests.support.host import Host
from tests.support.probes import BLOCKS


@pytest.fixture(scope="module")
def host():
    """For tests that leave the pool as they found it."""
    with Host(BLOCKS, "--strict") as started:
        yield started


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"
