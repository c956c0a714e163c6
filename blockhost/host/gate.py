"""Decides whether the host accepts a call: the caller's rights, the drain, and room to wait."""

import contextlib
import logging
from collections.abc import Sequence

from msgspec.structs import replace

from blockhost.host import admission
from blockhost.host.generations import Generations
from blockhost.host.limiter import is_limited
from blockhost.host.run import Admitted, Shared
from blockhost.host.sink import Sink
from blockhost.model.callers import Caller
from blockhost.model.catalog import BlockDescription
from blockhost.model.outcome import RunFailed
from blockhost.model.run import Input, Refusal, RefusalReason, RunSpec
from blockhost.supervisor.supervisor import Supervisor


class Gate:
    def __init__(
        self,
        generations: Generations,
        supervisor: Supervisor,
        slots: admission.Slots,
        shared: Shared,
    ) -> None:
        self.draining = False
        self.calls_seen = 0
        """Grows with every call, so that the drain can tell when calls have stopped coming."""
        self._generations = generations
        self._supervisor = supervisor
        self._slots = slots
        self._shared = shared

    def admit(self, spec: RunSpec, sink: Sink) -> Admitted | Refusal:
        """Returns the call as accepted, or why it is not. It takes no slot."""
        registry, pools = self._generations.current
        block = self.permitted(spec) if spec.caller.name else registry.find(spec.block)
        if isinstance(block, Refusal):
            return block
        if refusal := admission.check_spec(spec):
            return refusal
        if not isinstance(spec.input, str):  # The run frees a large input once it has begun.
            spec = replace(spec, input="")
        pool = pools[block.environment]
        return self.unavailability(block.environment) or Admitted(spec, block, pool, sink)

    def permitted(self, spec: RunSpec) -> BlockDescription | Refusal:
        """Returns the block of a request that lies within its caller's rights."""
        caller = spec.caller
        found = self._generations.current.registry.seen_by(caller).find(spec.block)
        if isinstance(found, Refusal):
            is_denial = found.reason is RefusalReason.PERMISSION_DENIED
            return self.log_denial(caller, found.message) if is_denial else found
        if spec.approved and not caller.approve:
            message = f'caller "{caller.name}" may not set `approved`, as for block "{found.name}"'
            return self.log_denial(caller, message)
        return found

    def crowding(self, call: Admitted, input: Input) -> Refusal | None:
        """Refuses a run that would wait on a limit on which too many runs wait already.

        Waiting runs hold slots. Those of one limit may take half of the free slots, and never all.
        """
        block, limiter = call.block, self._shared.limiter
        if self._room_to_wait(call) > 0:
            return None
        ids: tuple[str, ...] = ()
        if block.limits.per:
            with contextlib.suppress(RunFailed):  # The run itself reports that.
                grant = self._shared.keeper.grant_for(block, call.spec, input)
                ids = grant.ids if grant else ()
        for_turn = not call.spec.validate_only and limiter.would_wait(block, ids)
        if not (for_turn or _waiting_for_workers(call)):
            return None
        message = (
            f'too many runs of block "{block.name}" are waiting on its limits, and the other run '
            f"slots are kept for other blocks (--max-runs {self._slots.total})"
        )
        return Refusal(RefusalReason.UNAVAILABLE, message)

    def _room_to_wait(self, call: Admitted) -> int:
        """Returns how many more runs may wait on the block's limits, each of which takes a slot."""
        waiting = self._shared.limiter.waiting_beside(call.block) + _waiting_for_workers(call)
        return (self._slots.total - self._slots.taken - waiting) // 2

    def unavailability(self, environment: str = "") -> Refusal | None:
        """Returns a refusal if the host is draining, or has no worker for the environment."""
        self.calls_seen += 1
        if self.draining:
            return admission.DRAINING
        outages = self._supervisor.outages
        if outages and (environment in outages or not self._supervisor.healthy):
            cause = outages.get(environment) or next(iter(outages.values()))
            problem = f"no worker is available: {cause}"
            return Refusal(RefusalReason.UNAVAILABLE, problem)
        return None

    def slots_for_batch(
        self, call: Admitted, inputs: Sequence[Input], concurrency: int
    ) -> int | Refusal:
        """Takes slots for a batch, and returns how many."""
        wanted = min(concurrency or admission.DEFAULT_BATCH_CONCURRENCY, len(inputs))
        limits = call.block.limits
        if limits.concurrency and not limits.per:
            # Twice the limit keeps it busy while results are sent. More would only hold slots.
            wanted = min(wanted, 2 * limits.concurrency)
        if limits.workers or is_limited(call.block):
            if inputs and (refusal := self.crowding(call, inputs[0])):
                return refusal
            wanted = min(wanted, max(1, self._room_to_wait(call)))
        granted = self._slots.take_for_batch(wanted)
        return self._slots.refusal if granted is None else granted

    def log_denial(self, caller: Caller, message: str) -> Refusal:
        """Writes the audit line for a call outside the caller's rights, and returns its refusal."""
        if self._shared.telemetry.log.level <= logging.WARNING:
            fields = {"event": "permission_denied", **caller.log_fields(), "error": message}
            self._shared.telemetry.log.write(logging.WARNING, "permission denied", fields)
        return Refusal(RefusalReason.PERMISSION_DENIED, message)


def _waiting_for_workers(call: Admitted) -> int:
    return call.pool.waiting_runs(call.block.name) if call.block.limits.workers else 0
