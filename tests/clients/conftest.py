import tempfile
from pathlib import Path

import pytest

from tests.clients.drivers import Driver
from tests.clients.scripted import ScriptedHost
from tests.clients.stage import Stage


@pytest.fixture(scope="module")
def stage():
    # Not pytest's own folder, whose path can be too long for a unix socket.
    with tempfile.TemporaryDirectory() as folder:
        stage = Stage(Path(folder))
        yield stage
        stage.close()


@pytest.fixture(scope="module")
def scripted():
    host = ScriptedHost()
    yield host
    host.stop()


@pytest.fixture(scope="module")
def driver(request):
    driver = Driver(request.param)
    yield driver
    driver.kill()
