"""The routes that find a run by its idempotency key."""

from typing import Annotated

import msgspec

from blockhost.host.admission import invalid
from blockhost.host.host import Host
from blockhost.model.keyed import RunState, RunStatus
from blockhost.model.run import Refusal
from blockhost.server.http.call import Answer, Call, encode
from blockhost.server.http.events import Events
from blockhost.server.http.frames import error_object, parsed
from blockhost.server.http.run_request import MAX_SECONDS, OutputCount


class _Query(msgspec.Struct):
    skip_outputs: OutputCount = 0
    heartbeat_interval: Annotated[float, msgspec.Meta(le=MAX_SECONDS)] = 0.0


class KeyedRoutes:
    def __init__(self, host: Host) -> None:
        self._host = host

    async def get(self, call: Call) -> Answer:
        if call.wants_events:
            return await self._attach(call)
        return _answer(call, await self._host.keyed_calls.get_run(call.caller, call.name))

    async def cancel(self, call: Call) -> Answer:
        return _answer(call, await self._host.keyed_calls.cancel_run(call.caller, call.name))

    async def _attach(self, call: Call) -> Answer:
        try:
            query = msgspec.convert(dict(call.request.query), _Query, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            return invalid(f"the query does not fit: {error}")
        sink = Events()
        run = await self._host.keyed_calls.attach_run(
            call.caller, call.name, sink, query.skip_outputs, query.heartbeat_interval
        )
        return run if isinstance(run, Refusal) else await sink.answer(call, run)


def _answer(call: Call, status: RunStatus | Refusal) -> Answer:
    if isinstance(status, Refusal):
        return status
    has_failed = status.state is RunState.FAILED
    fields = {
        "run_id": status.run_id,
        "block_id": status.block_id,
        "state": status.state.name,
        "output_count": status.output_count,
        "error": error_object(parsed(status.final).error, status.run_id) if has_failed else None,
    }
    return call.answer(encode(fields))
