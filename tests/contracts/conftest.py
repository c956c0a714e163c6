import pytest

from tests.clients.stage import write_vault
from tests.contracts.contracts import AWKWARD, STARTERS
from tests.support.host import Host


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    entry = {"provider": "acme", "type": "api_key", "fields": {"api_key": "twelve chars"}}
    vault = write_vault(tmp_path_factory.mktemp("vault"), {"acme-key": entry})
    with Host(AWKWARD, STARTERS, "--workers=1", *vault) as host:
        yield host
