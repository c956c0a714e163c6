import pytest

from tests.sources.kit import BLOCKS
from tests.support.host import Host
from tests.vault.issuer import Issuer
from tests.vault.kit import Vault


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    vault = Vault(tmp_path_factory.mktemp("vault"))
    vault.set("shared", "the-shared-secret")
    return vault


@pytest.fixture(scope="module")
def host(vault):
    with Host(*BLOCKS, *vault.flags, "--workers", 1, "--log-level", "debug") as started:
        yield started


@pytest.fixture
def issuer():
    with Issuer() as server:
        yield server
