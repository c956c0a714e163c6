"""The route that runs a block."""

import asyncio

from blockhost.host.admission import invalid
from blockhost.host.host import Host
from blockhost.host.request_memory import SMALL_REQUEST_BYTES, Body
from blockhost.model.origins import is_json
from blockhost.model.run import Refusal, RefusalReason, RunSpec
from blockhost.server.http.answer_memory import AnswerMemory, room_for
from blockhost.server.http.call import JSON, Answer, Call
from blockhost.server.http.collected import Collected
from blockhost.server.http.events import Events
from blockhost.server.http.run_request import KEY_HEADER, run_spec

_NOT_JSON = invalid(f'the body must be JSON; send the header "Content-Type: {JSON}"')


class Runs:
    def __init__(self, host: Host, max_request_size: int, max_answer_size: int) -> None:
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._request_limit, self._answer_limit = max_request_size, max_answer_size
        self._answers = AnswerMemory(room_for(max_answer_size))
        self._too_large = Refusal(
            RefusalReason.RESOURCE_EXHAUSTED,
            f"the request is larger than --max-request-size ({max_request_size:,} bytes)",
        )

    async def run(self, call: Call) -> Answer:
        request = call.request
        content_type = request.headers.get("Content-Type", "")
        if content_type != JSON and not is_json(content_type):
            return _NOT_JSON
        # Most requests are small, and have arrived whole by now.
        if request.content.is_eof() and request.content.total_bytes <= SMALL_REQUEST_BYTES:
            body: Body | Refusal = Body(request.content.read_nowait())
        else:
            body = await self._receive(call)
        if isinstance(body, Refusal):
            return body
        try:
            sink = (
                Events()
                if call.wants_events
                else Collected(self._answer_limit, self._answers, self._loop.create_future())
            )
            spec = self._spec(call, body)
            if isinstance(spec, Refusal):
                return spec
            if spec.idempotency_key:
                run = await self._host.start_keyed(spec, sink)
            else:
                run = self._host.start(spec, sink)
            del spec  # A large input is freed once a worker has it.
            return run if isinstance(run, Refusal) else await sink.answer(call, run)
        finally:
            body.release()

    def _spec(self, call: Call, body: Body) -> RunSpec | Refusal:
        data = body.take()
        if len(data) > self._request_limit:
            return self._too_large
        spec = run_spec(call, data, self._host.telemetry.tracing is not None)
        if isinstance(spec, RunSpec) and isinstance(spec.input, memoryview):
            body.release_with(spec.input)
        return spec

    async def _receive(self, call: Call) -> Body | Refusal:
        size = call.request.content_length
        if size is not None and size > self._request_limit:
            return self._too_large
        if size is not None and size <= SMALL_REQUEST_BYTES:
            # The connection's buffer holds this much anyway, so it needs no room of its own.
            return Body(await self._read(call))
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
