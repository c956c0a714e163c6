"""A sensitive action, and a synchronous library used without holding up the event loop."""

import asyncio
import base64
import re
import socket
import threading
from contextlib import closing, suppress
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal

from pydantic import field_validator

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    HostScopedCredentials,
    RetryableError,
    SchemaField,
    UserPasswordCredentials,
    credential_headers,
    resolve_and_check_blocked,
)

if TYPE_CHECKING:
    import smtplib
    from email.headerregistry import Address
    from email.message import EmailMessage

MailCredentials = CredentialsMetaInput[str, Literal["user_password", "host_scoped"]]
Login = tuple[str, str]

DEFAULT_PORTS = {"starttls": 587, "tls": 465, "none": 25}
TIMEOUT_SECONDS = 60
# A server may scan a message before it answers the final dot. RFC 5321 gives it ten minutes,
# because a client that leaves earlier reports a failure for a mail that is delivered.
MESSAGE_TIMEOUT_SECONDS = 600
START_MESSAGE = 354
MAX_LINE = 998
USUAL_LINE = 76
# Any other subject is encoded, so that folding it neither adds nor loses a space.
PLAIN_SUBJECT = re.compile(r"[!-~]{1,60}( [!-~]{1,60})*")
# The email package decodes what follows this mark, which can hide a line break.
ENCODED_WORD = "=?"
# We accept a full stop in a name that is not quoted, and an address that is not ASCII.
HARMLESS_DEFECTS = {"ObsoleteHeaderDefect", "NonASCIILocalPartDefect"}


class SendEmailBlock(Block):
    class Input(BlockSchemaInput):
        host: str = SchemaField(description="The SMTP server.", placeholder="smtp.example.com")
        port: int | None = SchemaField(
            description="By default 587 for starttls, 465 for tls and 25 for none.",
            default=None,
            ge=1,
            le=65535,
        )
        security: Literal["starttls", "tls", "none"] = SchemaField(
            description="How the connection is encrypted.", default="starttls"
        )
        credentials: MailCredentials = CredentialsField(
            description="The login, unless the server needs none. A host_scoped credential "
            "holds it as the headers username and password.",
            default=None,
        )
        allow_plaintext_login: bool = SchemaField(
            description="Send the password even though security is none.", default=False
        )
        sender: str = SchemaField(description="The From address, with or without a name.")
        to: list[str] = SchemaField(description="The recipients, one an item.", min_length=1)
        cc: list[str] = SchemaField(description="Recipients of a copy.", default_factory=list)
        bcc: list[str] = SchemaField(description="Hidden recipients.", default_factory=list)
        reply_to: str | None = SchemaField(description="Where replies go.", default=None)
        subject: str = SchemaField(description="The subject line.", max_length=MAX_LINE)
        body: str = SchemaField(description="The message as plain text.")
        html: str | None = SchemaField(description="An HTML version of the body.", default=None)

        @field_validator("subject")
        @classmethod
        def one_line(cls, subject: str) -> str:
            if not _is_one_line(subject):
                raise ValueError("a subject cannot have a line break")
            return subject

        @field_validator("sender", "to", "cc", "bcc", "reply_to")
        @classmethod
        def are_addresses(cls, value: str | list[str] | None) -> str | list[str] | None:
            for text in [value] if isinstance(value, str) else value or ():
                _address(text)
            return value

    class Output(BlockSchemaOutput):
        message_id: str = SchemaField(description="The Message-ID of the mail that was sent.")
        accepted: list[str] = SchemaField(description="The recipients that the server took.")
        refused: dict[str, str] = SchemaField(description="The others, with the server's reasons.")

    def __init__(self) -> None:
        super().__init__(
            id="2dbd4027-8636-4be1-aa89-e26b2310e9da",
            description="Sends an email through an SMTP server.",
            categories={BlockCategory.COMMUNICATION},
            input_schema=self.Input,
            output_schema=self.Output,
            is_sensitive_action=True,
            test_input={
                "host": "smtp.example.com",
                "sender": "Reports <reports@example.com>",
                "to": ["team@example.com"],
                "subject": "The export has finished",
                "body": "All 120 rows were written.",
            },
            test_mock={"deliver": lambda *_: {}},
            test_output=[
                ("message_id", lambda value: value.endswith("@example.com>")),
                ("accepted", ["team@example.com"]),
                ("refused", {}),
            ],
        )

    async def run(
        self,
        input_data: Input,
        *,
        credentials: UserPasswordCredentials | HostScopedCredentials | None = None,
        **kwargs: Any,
    ) -> BlockOutput:
        login = _login_of(credentials, input_data) if credentials else None
        message, recipients = await asyncio.to_thread(_compose, input_data)
        envelope = list(dict.fromkeys(recipients.values()))
        refused = await self.deliver(input_data, login, message, envelope)
        yield "message_id", str(message["Message-ID"])
        yield "accepted", [given for given, sent in recipients.items() if sent not in refused]
        yield (
            "refused",
            {given: refused[sent] for given, sent in recipients.items() if sent in refused},
        )

    async def deliver(
        self, input_data: Input, login: Login | None, message: "EmailMessage", recipients: list[str]
    ) -> dict[str, str]:
        addresses = await resolve_and_check_blocked(input_data.host, _port_of(input_data))
        delivery = _Delivery(input_data, addresses)
        try:
            return await asyncio.to_thread(delivery.send, login, message, recipients)
        finally:
            # Cancelling does not stop a thread, which would go on to send the mail.
            delivery.abort()


def _port_of(input_data: SendEmailBlock.Input) -> int:
    return input_data.port or DEFAULT_PORTS[input_data.security]


def _login_of(
    credentials: UserPasswordCredentials | HostScopedCredentials, input_data: SendEmailBlock.Input
) -> Login:
    if isinstance(credentials, UserPasswordCredentials):
        if input_data.security == "none" and not input_data.allow_plaintext_login:
            raise ValueError(
                "With security none the password would travel unencrypted. Use starttls or tls, "
                "or set allow_plaintext_login"
            )
        return credentials.username.get_secret_value(), credentials.password.get_secret_value()
    if input_data.security == "none":
        # The operator has restricted this secret, so the caller cannot waive encryption for it.
        raise ValueError("A host_scoped credential is only sent with starttls or tls")
    headers = credential_headers(credentials, f"https://{input_data.host}:{_port_of(input_data)}")
    fields = {name.lower(): value for name, value in headers.items()}
    if not {"username", "password"} <= fields.keys():
        raise ValueError(
            f"The credential {credentials.id!r} needs the headers username and password"
        )
    return fields["username"], fields["password"]


def _is_one_line(text: str) -> bool:
    return "".join(text.splitlines()) == text and "\0" not in text


def _address(text: str) -> "Address":
    from email.policy import default

    if _is_one_line(text) and ENCODED_WORD not in text and len(text) <= MAX_LINE:
        # The parser lists most mistakes in `defects`, but raises various exceptions for others.
        with suppress(Exception):
            header = default.header_factory("To", text)
            faults = {type(defect).__name__ for defect in header.defects} - HARMLESS_DEFECTS
            address: Address = header.addresses[0]
            if len(header.addresses) == 1 and address.username and address.domain and not faults:
                _ascii_domain(address.domain)  # This raises if the name is not valid.
                return address
    raise ValueError(
        f"{text[:100]!r} is not one address, such as a@example.com or Name <a@example.com>"
    )


def _ascii_domain(domain: str) -> str:
    if domain.isascii():
        return domain
    # Python's own codec is the 2003 standard, which sends straße.example to another domain.
    import yarl

    return yarl.URL.build(scheme="smtp", host=domain).raw_host or ""


def _mailbox(address: "Address") -> str:
    """Returns the address as it is sent: in ASCII, unless the part before the @ is not."""
    if not address.username.isascii():
        return address.addr_spec
    return address.addr_spec.removesuffix(address.domain) + _ascii_domain(address.domain)


def _name_words(name: str) -> list[str]:
    """Returns a display name as quoted strings and encoded words, between which a line may end."""
    from email.header import Header
    from email.utils import quote

    words: list[str] = []
    for is_ascii, group in groupby(name.split(" ") if name else (), str.isascii):
        text = " ".join(group)
        if not is_ascii:
            words += Header(text, "utf-8", header_name="Reply-To").encode().split()
        else:
            words.append(f'"{quote(text)}"')
    return words


def _address_header(name: str, addresses: list["Address"]) -> str:
    """Returns the folded value of a header that lists addresses.

    The email package drops the quotes of a name that it folds, and a comma in the name then starts
    another address.
    """
    words: list[str] = []
    for address in addresses:
        named = _name_words(address.display_name)
        words += [*named, f"<{_mailbox(address)}>," if named else f"{_mailbox(address)},"]
    words[-1] = words[-1].removesuffix(",")
    lines = [f"{name}:"]
    for index, word in enumerate(words):
        if len(lines[-1]) + len(word) >= (USUAL_LINE if index else MAX_LINE):
            lines.append("")
        lines[-1] += f" {word}"
    return "\n".join(lines).removeprefix(f"{name}:").removeprefix(" ")


def _compose(input_data: SendEmailBlock.Input) -> tuple["EmailMessage", dict[str, str]]:
    """Returns the message, and each recipient's address as it was given and as it is sent."""
    from email.header import Header
    from email.message import EmailMessage
    from email.policy import SMTP
    from email.utils import formatdate, make_msgid

    sender = _address(input_data.sender)
    to, cc, bcc = (
        [_address(text) for text in texts]
        for texts in (input_data.to, input_data.cc, input_data.bcc)
    )
    reply_to = [_address(input_data.reply_to)] if input_data.reply_to else []
    utf8 = not all(address.username.isascii() for address in [sender, *to, *cc, *bcc, *reply_to])
    message = EmailMessage(SMTP.clone(cte_type="7bit", refold_source="none", utf8=utf8))
    for name, addresses in {"From": [sender], "To": to, "Cc": cc, "Reply-To": reply_to}.items():
        if addresses:
            message.set_raw(name, _address_header(name, addresses))
    plain = PLAIN_SUBJECT.fullmatch(input_data.subject) and ENCODED_WORD not in input_data.subject
    subject = Header(input_data.subject, "us-ascii" if plain else "utf-8", header_name="Subject")
    message.set_raw("Subject", subject.encode(maxlinelen=USUAL_LINE))
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = make_msgid(domain=_ascii_domain(sender.domain))
    message.set_content(input_data.body)
    if input_data.html is not None:
        message.add_alternative(input_data.html, subtype="html")
    return message, {address.addr_spec: _mailbox(address) for address in to + cc + bcc}


class _Delivery:
    """One SMTP conversation, held in a thread, which the event loop can break off."""

    def __init__(self, input_data: SendEmailBlock.Input, addresses: list[str]) -> None:
        self._input = input_data
        self._addresses = addresses
        self._aborted = False
        self._message_begun = False
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def abort(self) -> None:
        with self._lock:
            self._aborted = True
            if self._socket:
                with self._socket, suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)

    def send(
        self, login: Login | None, message: "EmailMessage", recipients: list[str]
    ) -> dict[str, str]:

        try:
            with closing(self._open()) as smtp:
                if login:
                    _log_in(smtp, *login)
                refused = _reasons(self._transmit(smtp, message, recipients))
                with suppress(OSError):  # The mail has been sent, even if QUIT fails.
                    smtp.quit()
                return refused
        except OSError as error:  # smtplib's own errors are among these.
            raise self._failure(error) from error

    def _transmit(
        self, smtp: "smtplib.SMTP", message: "EmailMessage", recipients: list[str]
    ) -> dict[str, tuple[int, bytes]]:
        import smtplib

        smtp.ehlo_or_helo_if_needed()
        options = ["SMTPUTF8", "BODY=8BITMIME"] if getattr(message.policy, "utf8", False) else []
        if options and not smtp.has_extn("smtputf8"):
            raise smtplib.SMTPNotSupportedError(
                "an address is not ASCII before its @, and the server does not support SMTPUTF8"
            )
        # `send_message` would write ">From " for a line that starts with "From ".
        sender = _mailbox(_address(self._input.sender))
        return smtp.sendmail(sender, recipients, message.as_bytes(), options)

    def _failure(self, error: OSError) -> ValueError:
        import smtplib

        codes: list[int] = []
        if isinstance(error, smtplib.SMTPRecipientsRefused):
            codes = [code for code, _ in error.recipients.values()]
            problem = f"every recipient was refused: {_reasons(error.recipients)}"
        elif isinstance(error, smtplib.SMTPResponseException):
            codes = [error.smtp_code]
            problem = _reply(error.smtp_code, error.smtp_error)
        elif self._message_begun:
            problem = f"{error}. The server did not confirm the mail, but may still deliver it"
        else:
            problem = str(error)
        kind = RetryableError if any(400 <= code < 500 for code in codes) else ValueError
        return kind(f"Sending through {self._input.host}:{_port_of(self._input)} failed: {problem}")

    def _open(self) -> "smtplib.SMTP":
        import smtplib
        import ssl

        security, delivery = self._input.security, self
        tls = None if security == "none" else ssl.create_default_context()

        class PinnedSMTP(smtplib.SMTP):
            """Connects to a checked address, and verifies the certificate against the name."""

            def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
                plain = delivery._connect(port)
                return (
                    tls.wrap_socket(plain, server_hostname=host)
                    if tls and security == "tls"
                    else plain
                )

            def getreply(self) -> tuple[int, bytes]:
                code, text = super().getreply()
                begun = delivery._message_begun = code == START_MESSAGE
                if self.sock:
                    self.sock.settimeout(MESSAGE_TIMEOUT_SECONDS if begun else TIMEOUT_SECONDS)
                return code, text

        # Without a name of its own, smtplib would look one up in the DNS.
        smtp = PinnedSMTP(
            _ascii_domain(self._input.host), _port_of(self._input), socket.gethostname()
        )
        if security == "starttls":
            try:
                smtp.starttls(context=tls)  # This raises if the server does not offer TLS.
            except OSError:
                smtp.close()
                raise
        return smtp

    def _connect(self, port: int) -> socket.socket:
        for address in self._addresses[:-1]:
            with suppress(OSError):
                return self._watched(socket.create_connection((address, port), TIMEOUT_SECONDS))
        return self._watched(socket.create_connection((self._addresses[-1], port), TIMEOUT_SECONDS))

    def _watched(self, connection: socket.socket) -> socket.socket:
        with self._lock:
            if self._aborted:
                connection.close()
                raise ConnectionAbortedError("the run was cancelled")
            # TLS detaches the original socket, so `abort` needs a duplicate.
            self._socket = connection.dup()
        return connection


def _log_in(smtp: "smtplib.SMTP", username: str, password: str) -> None:
    import smtplib

    if f"{username}{password}".isascii():
        smtp.login(username, password)
        return
    # smtplib can only send ASCII, though the PLAIN mechanism is defined for UTF-8.
    smtp.ehlo_or_helo_if_needed()
    token = base64.b64encode(f"\0{username}\0{password}".encode()).decode()
    code, text = smtp.docmd("AUTH", f"PLAIN {token}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, text)


def _reply(code: int, text: bytes | str) -> str:
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"


def _reasons(refused: dict[str, tuple[int, bytes]]) -> dict[str, str]:
    return {address: _reply(*reply) for address, reply in refused.items()}
