import contextlib
from pathlib import Path

import pytest

from blockhost.client import TLS, Client
from tests.support.certificates import write_certificate
from tests.support.host import Host, cli

KEY = "Zx81/kQ0vBn55~Lm3TtYw9Pe4RrUu7Ii2Oo6Aa"
VARIABLES = {"ACME_TOKEN": "Gg4Hh8Jj1Kk5Ll9Qq2Ww6Ee0Cc3Vv7", "ACME_REGION": "eu-central-1"}
CONFIG = """
[callers.billing]
token_file = "billing.token"
blocks = ["Send*", "id-copy", "*Media"]
credentials = ["billing-*"]
approve = false

[callers.staff]
token_file = "staff.token"

[callers.nothing]
token_file = "nothing.token"
blocks = []
credentials = []

[callers.robot]
certificate = "robot.internal"
blocks = ["FireStaff"]
"""


@pytest.fixture(scope="session")
def office(tmp_path_factory):
    """A host with callers, on TCP with mutual TLS and on a unix socket.

    `client(name)` calls with that caller's token. With `certificate`, it uses TCP.
    """
    folder = tmp_path_factory.mktemp("office")
    (folder / "host.toml").write_text(CONFIG)
    for name in ("billing", "staff", "nothing", "shared"):
        (folder / f"{name}.token").write_text(f"token-of-{name}\n")
    authority = write_certificate(folder, "ca")
    for name in ("host", "nameless"):
        write_certificate(folder, name, authority)
    write_certificate(folder, "robot", authority, "robot.internal")
    vault = ["--vault=vault", "--key-file=key"]
    assert cli("vault", "init", *vault, cwd=folder).returncode == 0
    for id in ("billing-key", "staff-key"):
        words = ["vault", "set", id, "--provider=acme", "--type=api_key", *vault]
        assert cli(*words, input=KEY, cwd=folder).returncode == 0
    flags = ["--config=host.toml", "--token-file=shared.token", "--workers=1", *vault]
    flags += ["--tls-cert=host.pem", "--tls-key=host.key", "--tls-client-ca=ca.pem"]
    flags += ["--listen", "unix:" + str(tmp_path_factory.mktemp("s") / "s")]
    flags += ["--listen", "127.0.0.1:0", "--scratch-dir=scratch", "--pass-env=ACME_*"]
    flags += ["--http-listen=127.0.0.1:0"]
    blocks = Path(__file__).parent / "blocks"
    with Host(blocks, *flags, cwd=folder, env=VARIABLES) as host, contextlib.ExitStack() as clients:

        def client(name=None, certificate=None):
            files = (folder / f"{certificate}.pem", folder / f"{certificate}.key")
            tls = TLS(folder / "ca.pem", *files) if certificate else None
            address, token = host.ready["listen"][bool(tls)], name and f"token-of-{name}"
            return clients.enter_context(Client(address, token=token, tls=tls, retries=0))

        host.client, host.folder, host.blocks = client, folder, blocks
        host.key, host.passed = KEY, VARIABLES["ACME_TOKEN"]
        yield host
