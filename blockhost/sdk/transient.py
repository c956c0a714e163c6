"""Decides whether an exception has a transient cause, so that the same run may succeed later.

The errors of other libraries are recognised by the names of their classes and by their attributes.
Importing those libraries would slow every worker down, and they may not be installed.
"""

import errno
import re
import socket
from collections.abc import Mapping
from typing import Any, NamedTuple

from blockhost.model.retry_after import seconds_to_wait
from blockhost.sdk.errors import RetryableError


class Verdict(NamedTuple):
    retryable: bool
    retry_after: float | None = None


_TRANSIENT, _FINAL = Verdict(True), Verdict(False)
# Limits the work on a chain of causes that is very long or leads back to itself.
_MAX_ERRORS = 10_000
_MAX_DEPTH = 32

# Cloudflare answers 520 to 524 for an origin that is down, and Anthropic 529 when it is overloaded.
_TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524, 529})
_TRANSIENT_ERRNOS = frozenset(
    {
        errno.ECONNABORTED,
        errno.ECONNREFUSED,
        errno.ECONNRESET,
        errno.EHOSTDOWN,
        errno.EHOSTUNREACH,
        errno.ENETDOWN,
        errno.ENETRESET,
        errno.ENETUNREACH,
        errno.ETIMEDOUT,
    }
)
# AWS reports these with the status 400 or 403.
_AWS_THROTTLING = ("Throttl", "LimitExceeded", "ThroughputExceeded", "TooManyRequests")
_AWS_QUOTAS = ("LimitExceeded", "LimitExceededException")
# PostgreSQL's codes for a failed connection, too many connections, and a server that is restarting.
_TRANSIENT_SQLSTATES = frozenset({"08000", "08003", "08006", "53300", "57P01", "57P02", "57P03"})
# libpq reports a failure to connect only as text, and with the same class as a wrong password.
_TRANSIENT_LIBPQ_TEXT = re.compile(
    "Connection (refused|reset|timed out)|timeout expired|No route to host|Network is unreachable"
    "|Temporary failure in name resolution|server closed the connection|EOF detected"
    "|SSL connection has been closed|the database system is|too many clients"
    "|remaining connection slots"
)
# MySQL's codes for too many connections, a server that is stopping, and a lost connection.
_TRANSIENT_MYSQL_CODES = frozenset({1040, 1053, 2006, 2013})

# A name with no package matches in every package. The most specific class of an error decides.
_CLASSES = {
    **dict.fromkeys(
        (
            "APIConnectionError",  # The SDKs of OpenAI, Anthropic, Groq, Stripe and others.
            "ConnectionError",
            "TimeoutError",
            "aiohttp.ClientConnectionError",
            "aiohttp.ContentLengthError",
            "aiohttp.TransferEncodingError",
            "asyncio.IncompleteReadError",
            "azure.ServiceRequestError",
            "azure.ServiceResponseError",
            "botocore.ConnectionClosedError",
            "botocore.IncompleteReadError",
            "botocore.ResponseStreamingError",
            "dns.NoNameservers",
            "dns.Timeout",
            "ftplib.error_temp",
            "http.IncompleteRead",
            "httpcore.NetworkError",
            "httpcore.RemoteProtocolError",
            "httpcore.TimeoutException",
            "httpx.NetworkError",
            "httpx.RemoteProtocolError",
            "httpx.TimeoutException",
            "pymongo.ConnectionFailure",
            "requests.ChunkedEncodingError",
            "requests.RetryError",
            "requests.Timeout",
            "smtplib.SMTPServerDisconnected",
            "ssl.SSLEOFError",
            "ssl.SSLSyscallError",
            "ssl.SSLZeroReturnError",
            "urllib.ContentTooShortError",
            "urllib3.ProtocolError",
            "urllib3.ResponseError",
        ),
        _TRANSIENT,
    ),
    # Libraries report these as connection errors, or inside one, but waiting does not cure them.
    **dict.fromkeys(
        (
            "AuthenticationError",
            "LocalProtocolError",
            "SSLError",
            "UnsupportedProtocol",
            "aiohttp.ClientSSLError",
            "aiohttp.ServerFingerprintMismatch",
            "blockhost.AddressRefused",
        ),
        _FINAL,
    ),
}
# If handling a transient error raises one of these, the handler has a bug.
_BUGS = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, TypeError)


def is_transient_status(status: int) -> bool:
    """Returns whether a request that got this HTTP status may succeed later."""
    return status in _TRANSIENT_STATUSES


def verdict_on(error: BaseException) -> Verdict:
    """Returns whether a retry may succeed, and how long to wait first if the error says so."""
    try:
        return _Search().judge(error, 0) or _FINAL
    except Exception:  # A block's own exception class can raise from any method.
        return _FINAL


class _Search:
    """A walk through an error and those that it wraps."""

    def __init__(self) -> None:
        self._visits = 0

    def judge(self, error: BaseException | None, depth: int) -> Verdict | None:
        """Returns None if nothing is known about the error or its causes."""
        self._visits += 1
        if error is None or depth > _MAX_DEPTH or self._visits > _MAX_ERRORS:
            return None
        if isinstance(error, BaseExceptionGroup):
            return _of_all([self.judge(member, depth + 1) for member in error.exceptions])
        inner = self.judge(_wrapped(error), depth + 1)
        inner_wait = inner.retry_after if inner else None
        if isinstance(error, RetryableError):
            wait = seconds_to_wait(_attribute(error, "retry_after"))
            return Verdict(True, inner_wait if wait is None else wait)
        if own := _by_protocol(error):
            return own
        if listed := _by_class(error):
            if type(error).__module__ == "builtins":
                return Verdict(True, inner_wait)
            # A library has one class for every failure to connect, so its cause knows better.
            return inner or listed
        if own := _by_status(error):
            return own
        return inner or _by_errno(error)


def _of_all(verdicts: list[Verdict | None]) -> Verdict | None:
    """Judges a group, which can only succeed later if each of its members can."""
    known = [verdict for verdict in verdicts if verdict]
    if _FINAL in known:
        return _FINAL
    if len(known) < len(verdicts):
        return None
    waits = [verdict.retry_after for verdict in known if verdict.retry_after is not None]
    return Verdict(True, max(waits, default=None))


def _wrapped(error: BaseException) -> BaseException | None:
    """Returns the error that this one passes on, if any."""
    held = (
        error.__cause__,
        _attribute(error, "reason"),  # urllib and urllib3
        _item(_attribute(error, "kwargs"), "error"),  # botocore
        *error.args,
    )
    for value in held:
        if isinstance(value, BaseException):
            return value
    # Without `from`, the error that was being handled may be unrelated, unless it is quoted.
    handled = error.__context__
    if handled is None or error.__suppress_context__ or isinstance(error, _BUGS):
        return None
    quote = str(handled)
    return handled if quote and quote in str(error) else None


def _class_names(error: BaseException) -> list[str]:
    """Returns `package.Class` for each class of the error, the most specific first."""
    return [f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(error).__mro__]


def _by_class(error: BaseException) -> Verdict | None:
    for name in _class_names(error):
        if verdict := _CLASSES.get(name) or _CLASSES.get(name.partition(".")[2]):
            return verdict
    return None


def _by_protocol(error: BaseException) -> Verdict | None:
    """Judges the errors of DNS, SMTP, gRPC and databases, which have codes of their own."""
    if isinstance(error, socket.gaierror):
        return Verdict(error.errno == socket.EAI_AGAIN)
    names = _class_names(error)
    if "aiodns.DNSError" in names:
        return Verdict(error.args[0] in (3, 11, 12))  # Server failure, no connection, timeout.
    if "grpc.RpcError" in names and callable(code := _attribute(error, "code")):
        return Verdict(code().name in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"))
    if replies := _smtp_replies(error, names):
        return Verdict(any(400 <= reply < 500 for reply in replies))
    return _TRANSIENT if _is_database_unavailable(error, names) else None


def _is_database_unavailable(error: BaseException, names: list[str]) -> bool:
    if "pymysql.OperationalError" in names:
        return bool(error.args) and error.args[0] in _TRANSIENT_MYSQL_CODES
    uses_libpq = "psycopg.OperationalError" in names or "psycopg2.OperationalError" in names
    if not (uses_libpq or "asyncpg.PostgresError" in names):
        return False
    if state := _attribute(error, "sqlstate") or _attribute(error, "pgcode"):
        return state in _TRANSIENT_SQLSTATES
    # The text has a part for each address that was tried. One that refused the login decides.
    text = str(error)
    return "authentication failed" not in text and bool(_TRANSIENT_LIBPQ_TEXT.search(text))


def _smtp_replies(error: Any, names: list[str]) -> list[int]:
    if "smtplib.SMTPResponseException" in names:
        return [error.smtp_code]
    if "smtplib.SMTPRecipientsRefused" in names:
        return [code for code, _ in error.recipients.values()]
    if "aiosmtplib.SMTPResponseException" in names:
        return [error.code]
    if "aiosmtplib.SMTPRecipientsRefused" in names:
        return [refusal.code for refusal in error.recipients]
    return []


def _by_status(error: BaseException) -> Verdict | None:
    """Judges an error that holds an HTTP status, under any of the names that libraries give it."""
    response = _attribute(error, "response")
    if response is None:
        response = _attribute(error, "resp")  # Google's API client
    aws = _item(response, "ResponseMetadata")
    status = _status_in(error) or _status_in(response) or _item(aws, "HTTPStatusCode")
    if not status and hasattr(error, "response"):
        # Many errors have a `code`. It is an HTTP status in Google's, which also have a response.
        status = _status_in(error, ("code",))
    if not status:
        return None
    aws_code = str(_item(_item(response, "Error"), "Code")) if aws else ""
    throttled = aws_code not in _AWS_QUOTAS and any(word in aws_code for word in _AWS_THROTTLING)
    if not (throttled or is_transient_status(status)):
        return _FINAL
    waits = (
        _attribute(error, "retry_after"),
        _retry_after_header(_attribute(error, "headers")),
        _retry_after_header(_attribute(response, "headers")),
        _retry_after_header(_item(aws, "HTTPHeaders") or response),
    )
    return Verdict(True, next((s for s in map(seconds_to_wait, waits) if s is not None), None))


def _status_in(
    holder: object, names: tuple[str, ...] = ("status_code", "status", "http_status")
) -> int | None:
    values = (_attribute(holder, name) for name in names)
    return next((value for value in values if isinstance(value, int) and 400 <= value < 600), None)


def _retry_after_header(headers: Any) -> Any:
    # urllib's headers are no Mapping, and a plain dict does not ignore case.
    items = _attribute(headers, "items")
    pairs = items() if callable(items) else ()
    return next((value for name, value in pairs if str(name).lower() == "retry-after"), None)


def _by_errno(error: BaseException) -> Verdict | None:
    if not isinstance(error, OSError):
        return None
    text = str(error)
    # When every address of a name fails, asyncio joins the errors into one that has only text.
    joined = text.startswith("Multiple exceptions:") and any(
        f"[Errno {number}]" in text for number in _TRANSIENT_ERRNOS
    )
    return _TRANSIENT if joined or error.errno in _TRANSIENT_ERRNOS else None


def _attribute(holder: object, name: str) -> Any:
    try:
        return getattr(holder, name)
    except Exception:  # A property can raise anything.
        return None


def _item(holder: object, key: str) -> Any:
    return holder.get(key) if isinstance(holder, Mapping) else None
