"""The route that runs a block."""

import asyncio

from blockhost.host.admission import invalid
from blockhost.host.host import Host
from blockhost.host.request_memory import SMALL_REQUEST_BYTES, Body
from blockhost.host.sink import RunHandle
from blockhost.model.origins import is_json
from blockhost.model.run import Refusal, RefusalReason
from blockhost.server.http.answer_memory import AnswerMemory
from blockhost.server.http.call import JSON, Answer, Call
from blockhost.server.http.collected import Collected, RoomForRepeats
from blockhost.server.http.events import Events
from blockhost.server.http.run_request import KEY_HEADER, run_spec

_NOT_JSON = invalid(f'the body must be JSON; send the header "Content-Type: {JSON}"')


class Runs:
    def __init__(self, host: Host, max_request_size: int, max_answer_size: int) -> None:
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._request_limit, self._answer_limit = max_request_size, max_answer_size
        self._room = RoomForRepeats(max_answer_size)
        self._answers = AnswerMemory()
        self._too_large = Refusal(
            RefusalReason.RESOURCE_EXHAUSTED,
            f"the request is larger than --max-request-size ({max_request_size:,} bytes)",
        )

    async def run(self, call: Call) -> Answer:
        content_type = call.request.headers.get("Content-Type", "")
        if content_type != JSON and not is_json(content_type):
            return _NOT_JSON
        body = await self._receive(call)
        if isinstance(body, Refusal):
            return body
        try:
            sink = (
                Events()
                if call.wants_events
                else Collected(self._answer_limit, self._answers, self._room, self._loop)
            )
            run = await self._start(call, body, sink)
            return run if isinstance(run, Refusal) else await sink.answer(call, run)
        finally:
            body.release()

    async def _start(self, call: Call, body: Body, sink: Events | Collected) -> RunHandle | Refusal:
        data, host = body.take(), self._host
        if len(data) > self._request_limit:
            return self._too_large
        spec = run_spec(call, data, host.telemetry.tracing is not None)
        if isinstance(spec, Refusal):
            return spec
        if isinstance(spec.input, memoryview):
            body.release_with(spec.input)
        return (
            await host.start_keyed(spec, sink) if spec.idempotency_key else host.start(spec, sink)
        )

    async def _receive(self, call: Call) -> Body | Refusal:
        size, content = call.request.content_length, call.request.content
        if size is not None and size > self._request_limit:
            return self._too_large
        if size is not None and size <= SMALL_REQUEST_BYTES:
            # The connection's buffer holds this much anyway, so it needs no room of its own.
            return Body.uncounted(
                content.read_nowait() if content.is_eof() else await self._read(call)
            )
        # A repeated request needs no slot, so one with a key is read even if the host is full.
        has_key, host = KEY_HEADER in call.request.headers, self._host
        objection = (lambda: None) if has_key else host.objection_to_run
        return await host.requests.receive(lambda: self._read(call), objection)

    async def _read(self, call: Call) -> bytes:
        """Returns the body. It stops reading as soon as that is over the limit."""
        await call.ask_for_body()
        pieces, size = [], 0
        while size <= self._request_limit and (piece := await call.request.content.readany()):
            pieces.append(piece)
            size += len(piece)
        return b"".join(pieces)
