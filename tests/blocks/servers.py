"""Stand-ins on loopback for a mail server and a chat API."""

import asyncio
import json
import threading
from email import message_from_bytes, policy

import pytest
from aiosmtpd.smtp import SMTP, AuthResult

from tests.sdk.web import LoopThread, self_signed
from tests.support.host import until


def event(**fields):
    return f"data: {json.dumps(fields)}\n\n".encode()


def delta(content, finish_reason=None):
    return event(choices=[{"delta": {"content": content}, "finish_reason": finish_reason}])


USAGE = event(
    choices=[],
    usage={
        "prompt_tokens": 1000,
        "completion_tokens": 50,
        "prompt_tokens_details": {"cached_tokens": 400},
    },
)
DONE = b"data: [DONE]\n\n"


class MailServer:
    """Takes any login but the password `wrong`, and any recipient but `nobody` and `later`."""

    def __init__(self, security, tls):
        self.logins, self.envelopes = [], []
        self.asked, self.may_answer, self.hung_up = (threading.Event() for _ in range(3))
        self.may_answer.set()
        self.may_confirm = threading.Event()
        self.may_confirm.set()
        self._thread = LoopThread()
        self._server = self._thread.run(self._start(security, tls))
        self.port = self._server.sockets[0].getsockname()[1]

    async def _start(self, security, tls):
        def session():
            return SMTP(
                self,
                hostname="mail.test",
                tls_context=tls if security == "starttls" else None,
                require_starttls=security == "starttls",
                authenticator=self._authenticate,
                auth_require_tls=False,
                enable_SMTPUTF8=True,
            )

        implicit = tls if security == "tls" else None
        return await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0, ssl=implicit)

    def _authenticate(self, server, session, envelope, mechanism, login):
        self.logins.append((login.login.decode(), login.password.decode()))
        return AuthResult(success=login.password != b"wrong", handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.asked.set()
        try:
            await until(self.may_answer.is_set)
        except asyncio.CancelledError:
            self.hung_up.set()
            raise
        if address.startswith("nobody@"):
            return "550 No such user"
        if address.startswith("later@"):
            return "451 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        await until(self.may_confirm.is_set)
        return "250 OK"

    def message(self):
        (envelope,) = self.envelopes
        return message_from_bytes(envelope.original_content, policy=policy.default)

    async def _stop(self):
        self._server.close()
        sessions = asyncio.all_tasks() - {asyncio.current_task()}
        for session in sessions:
            session.cancel()
        await asyncio.gather(*sessions, return_exceptions=True)

    def close(self):
        self._thread.run(self._stop())
        self._thread.stop()


@pytest.fixture
def mail(names, tmp_path, monkeypatch):
    """Starts servers whose certificate, for `localhost`, this process and its children trust."""
    tls, certificate = self_signed(tmp_path, "localhost")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    servers = []

    def start(security="starttls"):
        servers.append(MailServer(security, tls))
        return servers[-1]

    yield start
    for server in servers:
        server.close()
