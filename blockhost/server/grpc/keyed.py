"""GetRun and CancelRun."""

from blockhost.host.host import Host
from blockhost.model.keyed import RunState, RunStatus
from blockhost.model.run import Refusal
from blockhost.server.grpc.refusal import Context
from blockhost.server.grpc.router import caller_of_call
from blockhost.v1 import blockhost_pb2 as pb


async def get(host: Host, request: pb.GetRunRequest, _: Context) -> pb.GetRunResponse | Refusal:
    status = await host.keyed_calls.get_run(caller_of_call(host), request.idempotency_key)
    return status if isinstance(status, Refusal) else pb.GetRunResponse(run=_message(status))


async def cancel(
    host: Host, request: pb.CancelRunRequest, _: Context
) -> pb.CancelRunResponse | Refusal:
    status = await host.keyed_calls.cancel_run(caller_of_call(host), request.idempotency_key)
    return status if isinstance(status, Refusal) else pb.CancelRunResponse(run=_message(status))


def _message(status: RunStatus) -> pb.RunStatus:
    message = pb.RunStatus(
        run_id=status.run_id,
        block_id=status.block_id,
        state=pb.RunState.Value(f"RUN_STATE_{status.state.name}"),
        output_count=status.output_count,
    )
    if status.state is RunState.FAILED:
        # A frame with its length in front becomes a response once it has the field's tag.
        message.error.CopyFrom(pb.RunResponse.FromString(b"\x0a" + status.final).frames[0].error)
    return message
