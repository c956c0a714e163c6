import os

import pytest

from tests.vault.issuer import Issuer
from tests.vault.kit import Vault


@pytest.fixture(autouse=True)
def no_settings_from_the_shell(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("BLOCKHOST_VAULT", "BLOCKHOST_KEY", "BLOCKHOST_PASSPHRASE")):
            monkeypatch.delenv(name)


@pytest.fixture
def vault(tmp_path):
    return Vault(tmp_path)


@pytest.fixture
def issuer():
    with Issuer() as server:
        yield server
