"""Turns the body of a request for a run into the host's `RunSpec`."""

import codecs
import logging
import re
from typing import Annotated

import msgspec
from msgspec.structs import astuple

from blockhost.host.admission import invalid
from blockhost.host.request_memory import SMALL_REQUEST_BYTES
from blockhost.model.channel import UNKNOWN_CHANNEL, Channel
from blockhost.model.context import NO_CONTEXT, RunContext
from blockhost.model.run import Input, Refusal, RefusalReason, RunSpec
from blockhost.server.http.call import Call

KEY_HEADER = "Idempotency-Key"
LOG_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
}
# The range of protobuf's Duration, which the host's timers can take.
MAX_SECONDS = 315_576_000_000
# A map costs far more once it is parsed, so all that is not the input has a limit of its own.
_MAX_SETTINGS_BYTES = 1024 * 1024
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_HALF = re.compile(rb"\\u[dD][89abAB]")
_DURATION = re.compile(r"-?[0-9]{1,11}(\.[0-9]{1,9})?s")

OutputCount = Annotated[int, msgspec.Meta(le=2**63 - 1)]
_Seconds = Annotated[float, msgspec.Meta(le=MAX_SECONDS)] | str | None


class _Context(msgspec.Struct, forbid_unknown_fields=True):
    graph_id: str | None = None
    graph_version: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] | None = None
    node_id: str | None = None
    graph_exec_id: str | None = None
    node_exec_id: str | None = None
    user_id: str | None = None
    user_timezone: str | None = None


class _Input(msgspec.Struct, gc=False):
    input: msgspec.Raw = msgspec.Raw()


class RunBody(_Input, forbid_unknown_fields=True):
    """The fields of the proto's `RunRequest`. The input stays text, so that no digit changes.

    Null means the same as leaving a field out, because many JSON libraries write it for that.
    """

    block: str | None = None
    credentials: dict[str, str] | None = None
    context: _Context | None = None
    timeout: _Seconds = None
    approved: bool | None = None
    validate_only: bool | None = None
    schema_digest: str | None = None
    log_level: str | None = None
    heartbeat_interval: _Seconds = None
    idempotency_key: str | None = None
    skip_outputs: OutputCount | None = None
    inline_credentials: dict[str, msgspec.Raw] | None = None


_NO_SETTINGS = astuple(RunBody())[1:]
_decode_input = msgspec.json.Decoder(_Input).decode
_decode_body = msgspec.json.Decoder(RunBody).decode


def run_spec(call: Call, data: bytes, is_traced: bool) -> RunSpec | Refusal:
    """Returns the run that the body asks for. A large input stays in `data`, and is not copied."""
    try:
        text = _unmarked(data) if data.startswith(_MARKS) else data or b"{}"
        if len(text) > _MAX_SETTINGS_BYTES < len(text) - len(_decode_input(text).input):
            message = f"the fields beside `input` have more than {_MAX_SETTINGS_BYTES:,} bytes"
            return Refusal(RefusalReason.RESOURCE_EXHAUSTED, message)
        return _spec(call, _decode_body(text), is_traced)
    except msgspec.ValidationError as error:
        return invalid(f'the body does not fit: {error}; it looks like {{"input": {{...}}}}')
    except UnicodeError:
        return invalid("the request has text that is not UTF-8")
    except (msgspec.DecodeError, RecursionError) as error:
        # msgspec says of half a surrogate pair that the body is truncated.
        is_half = "truncated" in str(error) and data.rstrip().endswith(b"}") and _HALF.search(data)
        hint = "; it may have a \\u escape for half of a surrogate pair" if is_half else ""
        return invalid(f"the body cannot be read: {error}{hint}")
    except ValueError as error:
        return invalid(str(error))


def _unmarked(data: bytes) -> bytes | memoryview:
    """Returns UTF-8 for a body that has a byte order mark, as a file saved on Windows may."""
    if data.startswith(codecs.BOM_UTF8):
        return memoryview(data)[len(codecs.BOM_UTF8) :]
    return data.decode("utf-16").encode()


def _spec(call: Call, body: RunBody, is_traced: bool) -> RunSpec:
    headers, inline = call.request.headers, body.inline_credentials
    is_large = len(body.input) > SMALL_REQUEST_BYTES
    input: Input = memoryview(body.input) if is_large else str(body.input, "utf-8")
    if astuple(body)[1:] == _NO_SETTINGS and not is_traced and KEY_HEADER not in headers:
        return RunSpec(call.name, input, caller=call.caller)
    if body.block and body.block != call.name:
        raise ValueError("`block` differs from the block in the path; leave it out of the body")
    return RunSpec(
        block=call.name,
        input=input,
        credentials=body.credentials or {},
        context=_context(body.context) if body.context else NO_CONTEXT,
        timeout=_seconds("timeout", body.timeout) if body.timeout else 0.0,
        approved=body.approved or False,
        validate_only=body.validate_only or False,
        schema_digest=body.schema_digest or "",
        log_level=_log_level(body.log_level) if body.log_level else 0,
        heartbeat_interval=(
            _seconds("heartbeat_interval", body.heartbeat_interval)
            if body.heartbeat_interval
            else 0.0
        ),
        trace_headers={name.lower(): value for name, value in headers.items()} if is_traced else {},
        idempotency_key=_key(body.idempotency_key, headers.get(KEY_HEADER)),
        skip_outputs=body.skip_outputs or 0,
        inline_credentials={name: str(inline[name], "utf-8") for name in inline} if inline else {},
        caller=call.caller,
        channel=_channel(call) if inline else UNKNOWN_CHANNEL,
    )


def _context(given: _Context) -> RunContext:
    fields = msgspec.structs.asdict(given)
    return RunContext(**{name: value for name, value in fields.items() if value is not None})


def _channel(call: Call) -> Channel:
    # `request.secure` would believe a request line that begins with https://.
    is_encrypted = call.request.get_extra_info("ssl_object") is not None
    return Channel(is_encrypted, call.request.remote or "")


def _seconds(field: str, given: float | str) -> float:
    """Takes a number, or a duration as protobuf writes it in JSON."""
    if not isinstance(given, str):
        return given
    if not _DURATION.fullmatch(given):
        raise ValueError(f"{field} is a number of seconds, such as 2.5")
    return float(given[:-1])


def _log_level(given: str) -> int:
    """Takes the name of a level, with or without the prefix that it has in the proto."""
    name = given.lower().removeprefix("log_level_")
    level = 0 if name == "unspecified" else LOG_LEVELS.get(name)
    if level is None:
        raise ValueError(f"log_level is one of {', '.join(LOG_LEVELS)}")
    return level


def _key(in_body: str | None, in_header: str | None) -> str:
    if not in_header:
        return in_body or ""
    in_header.encode()  # This fails if the header's bytes were not UTF-8.
    if in_body and in_body != in_header:
        raise ValueError(f"idempotency_key and the header {KEY_HEADER} differ; give only one")
    return in_header
