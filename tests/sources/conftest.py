import pytest

from tests.vault.issuer import Issuer


@pytest.fixture
def issuer():
    with Issuer() as server:
        yield server
