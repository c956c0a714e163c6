import asyncio
from email import message_from_bytes, policy
from email.headerregistry import Address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost import (
    BlockExecutionError,
    BlockInputError,
    HostScopedCredentials,
    RetryableError,
    UserPasswordCredentials,
)
from blocks import send_email
from blocks.send_email import SendEmailBlock
from tests.blocks.running import outputs
from tests.blocks.servers import mail
from tests.sdk.web import names
from tests.support.host import until

__all__ = ["mail", "names"]

# aiosmtpd warns about its own use of this attribute.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


def login(password="open sesame"):
    return UserPasswordCredentials(provider="smtp", username="bot", password=password)


async def send(server, credentials=None, **inputs):
    given = {
        "host": "localhost",
        "port": server.port,
        "sender": "bot@example.com",
        "to": ["a@example.com"],
        "subject": "Hello",
        "body": "Text",
    }
    return dict(await outputs(SendEmailBlock(), credentials, **given | inputs))


@pytest.mark.parametrize(("security", "password"), [("starttls", "open sesame"), ("tls", "sésame")])
async def test_a_mail_arrives(mail, security, password):
    server = mail(security)
    result = await send(
        server,
        login(password),
        security=security,
        sender="Zoë J. Bot <bot@example.com>",
        to=['"Smith, A" <a@example.com>', "nobody@example.com"],
        cc=["a@example.com"],
        bcc=["hidden@example.com"],
        reply_to="help@example.com",
        subject="Grüße " * 20 + "!",
        body="Größe\n.\nQUIT\n",
        html="<p>Größe</p>",
    )
    message = server.message()
    assert result == {
        "message_id": message["Message-ID"],
        "accepted": ["a@example.com", "hidden@example.com"],
        "refused": {"nobody@example.com": "550 No such user"},
    }
    assert server.logins == [("bot", password)]
    assert server.envelopes[0].rcpt_tos == result["accepted"]
    assert server.envelopes[0].mail_from == "bot@example.com"
    assert b"hidden" not in server.envelopes[0].original_content
    assert message["From"].addresses[0].display_name == "Zoë J. Bot"
    assert (message["Subject"], message["Reply-To"]) == ("Grüße " * 20 + "!", "help@example.com")
    assert message.get_body(["plain"]).get_content().splitlines() == ["Größe", ".", "QUIT"]
    assert message.get_body(["html"]).get_content().strip() == "<p>Größe</p>"


async def test_an_international_address(mail):
    server = mail()
    assert (await send(server, to=["zoë@bücher.example"]))["accepted"] == ["zoë@bücher.example"]
    assert server.envelopes[0].smtp_utf8


async def test_no_password_travels_in_plain_text_unless_asked(mail):
    server = mail("none")
    with pytest.raises(BlockExecutionError, match="STARTTLS"):
        await send(server, login())
    with pytest.raises(BlockExecutionError, match="allow_plaintext_login"):
        await send(server, login(), security="none")
    await send(server, security="none")
    assert not server.logins
    await send(server, login(), security="none", allow_plaintext_login=True)
    assert len(server.logins) == 1


@pytest.mark.parametrize("security", ["starttls", "tls"])
async def test_the_certificate_must_match_the_name(mail, names, security):
    server = mail(security)
    names["other.test"] = ["127.0.0.1"]
    with pytest.raises(BlockExecutionError, match="CERTIFICATE_VERIFY_FAILED"):
        await send(server, login(), host="other.test", security=security)
    assert not server.logins


async def test_a_host_scoped_login_goes_to_its_own_server_only(mail):
    own, other = mail(), mail()
    scoped = HostScopedCredentials(
        provider="smtp", host=f"localhost:{own.port}", headers={"username": "u", "password": "p"}
    )
    with pytest.raises(BlockExecutionError, match="was not sent"):
        await send(other, scoped)
    with pytest.raises(BlockExecutionError, match="only sent with"):
        await send(own, scoped, security="none", allow_plaintext_login=True)
    await send(own, scoped)
    assert (own.logins, other.logins) == ([("u", "p")], [])


async def test_the_address_guard_applies(mail, monkeypatch):
    allowed, private = mail(), mail()
    monkeypatch.setenv("BLOCKHOST_ALLOW_HOST", f"localhost:{allowed.port}")
    await send(allowed)
    with pytest.raises(BlockExecutionError, match="--allow-host"):
        await send(private)


@pytest.mark.parametrize("line_break", ["\r\n", "\n", "\r", "\u2028"])
@pytest.mark.parametrize("field", ["subject", "sender", "bcc"])
async def test_a_line_break_cannot_add_a_header(mail, field, line_break):
    text = f"a@example.com{line_break}Bcc: b@example.com"
    with pytest.raises(BlockInputError, match=field):
        await send(mail(), **{field: [text] if field == "bcc" else text})


async def test_nor_can_an_encoded_one(mail):
    server = mail()
    encoded = "=?utf-8?q?a=0D=0AX-Added:_yes?= " * 5 + "é"
    await send(server, subject=encoded)
    assert (server.message()["Subject"], server.message()["X-Added"]) == (encoded, None)
    with pytest.raises(BlockInputError, match="not one address"):
        await send(server, to=[f"{encoded[:35]} <a@example.com>"])


@pytest.mark.parametrize("address", ["", "a", "a@", "a@example.com, b@example.com", "a b@c d"])
async def test_a_bad_address_is_an_input_error(mail, address):
    with pytest.raises(BlockInputError, match="not one address"):
        await send(mail(), to=[address])


async def test_the_servers_refusals_are_passed_on(mail):
    server = mail()
    with pytest.raises(BlockExecutionError, match="535"):
        await send(server, login("wrong"))
    with pytest.raises(BlockExecutionError, match=r"every recipient was refused.*550 No such user"):
        await send(server, to=["nobody@example.com"])


async def test_the_loop_runs_meanwhile_and_a_cancelled_mail_is_not_sent(mail):
    server = mail()
    server.may_answer.clear()
    sending = asyncio.create_task(send(server))
    await until(server.asked.is_set)
    sending.cancel()
    await until(server.hung_up.is_set)
    assert not server.envelopes


async def test_only_a_temporary_refusal_is_retryable(mail):
    server = mail()
    with pytest.raises(RetryableError, match="451"):
        await send(server, to=["later@example.com"])
    with pytest.raises(BlockExecutionError) as raised:
        await send(server, to=["nobody@example.com"])
    assert not isinstance(raised.value, RetryableError)


async def test_text_names_and_domains_arrive_unchanged(mail):
    server = mail()
    name = "Smith, Jones and Partners, Department of Long Names, Second Floor, Room 12, Springfield"
    result = await send(
        server,
        sender="bot@bücher.example",
        to=[f'"{name}" <a@straße.example>', "nobody@bücher.example"],
        body="Hello\nFrom here on\n",
    )
    (envelope,), message = server.envelopes, server.message()
    assert (result["accepted"], [*result["refused"]]) == (
        ["a@straße.example"],
        ["nobody@bücher.example"],
    )
    assert (envelope.mail_from, envelope.smtp_utf8) == ("bot@xn--bcher-kva.example", False)
    assert envelope.rcpt_tos == ["a@xn--strae-oqa.example"]
    assert [address.display_name for address in message["To"].addresses] == [name, ""]
    assert message.get_content().splitlines() == ["Hello", "From here on"]
    assert result["message_id"].endswith("@xn--bcher-kva.example>")


words = st.lists(st.text('ab,."<@\\(é', min_size=1, max_size=12), min_size=1, max_size=20)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(words.map(" ".join), st.text("abc é:", max_size=200))
def test_folding_changes_no_header(name, subject):
    address = str(Address(name, "a", "example.com"))
    inputs = {"host": "h", "sender": address, "to": [address] * 2, "subject": subject, "body": ""}
    message, _ = send_email._compose(SendEmailBlock.Input(**inputs))
    data = message.as_bytes()
    parsed = message_from_bytes(data, policy=policy.default)
    assert [a.addr_spec for a in parsed["To"].addresses] == ["a@example.com"] * 2
    # Python's parser puts a space between the encoded words of a name, against RFC 2047.
    assert parsed["From"].addresses[0].display_name.replace(" ", "") == name.replace(" ", "")
    assert parsed["Subject"] == subject


async def test_the_final_dot_has_its_own_time_limit(mail, monkeypatch):
    server = mail()
    server.may_confirm.clear()
    monkeypatch.setattr(send_email, "MESSAGE_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(send_email, "TIMEOUT_SECONDS", 3600)
    with pytest.raises(BlockExecutionError, match="may still deliver"):
        await asyncio.wait_for(send(server), 30)
