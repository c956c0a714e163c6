import shutil
from pathlib import Path

import pytest

from tests.clients.stage import write_vault
from tests.page.kit import TOKEN, Visit, start_browser
from tests.support.certificates import write_certificate
from tests.support.host import Host

VAULT = {
    "mail-key": {"provider": "mail", "type": "api_key", "fields": {"api_key": "mail-secret-1"}},
    "chat-key": {"provider": "chat", "type": "api_key", "fields": {"api_key": "chat-secret-2"}},
    "other-key": {"provider": "other", "type": "api_key", "fields": {"api_key": "other-secret-3"}},
    "own-key": {
        "provider": "mail",
        "type": "api_key",
        "fields": {"api_key": "own-secret-5"},
        "owner": "o'Hara é",
    },
    "mail-login": {
        "provider": "mail",
        "type": "user_password",
        "fields": {"username": "user", "password": "secret-4"},
    },
}


@pytest.fixture(scope="package")
def browser():
    with start_browser() as started:
        yield started


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    """Holds the shared host's blocks, certificates, token and vault."""
    made = tmp_path_factory.mktemp("page")
    shutil.copytree(Path(__file__).parent / "blocks", made / "blocks")
    write_certificate(made, "host", write_certificate(made, "ca"))
    (made / "token").write_text(TOKEN)
    return made


@pytest.fixture(scope="package")
def host(folder):
    flags = ["--ui", "--reload", "--http-listen=127.0.0.1:0", f"--token-file={folder / 'token'}"]
    flags += [f"--tls-cert={folder / 'host.pem'}", f"--tls-key={folder / 'host.key'}"]
    with Host(folder / "blocks", *flags, *write_vault(folder, VAULT)) as started:
        yield started


@pytest.fixture
def visit(browser, host):
    with Visit(browser, host.ready["ui"], TOKEN) as started:
        yield started
