from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def noisy():
    return Path(__file__).parent / "blocks"


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"
