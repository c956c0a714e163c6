"""The one way in for every transport."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from blockhost.host import admission
from blockhost.host.batch import Batch
from blockhost.host.credential_writes import CredentialWrites
from blockhost.host.credentials import Keeper
from blockhost.host.gate import Gate
from blockhost.host.generations import Generations
from blockhost.host.identities import Identities
from blockhost.host.keyed_calls import KeyedCalls
from blockhost.host.lazy_files import LazyFiles
from blockhost.host.limiter import Limiter, is_limited
from blockhost.host.registry import Registry
from blockhost.host.request_memory import RequestMemory
from blockhost.host.run import Admitted, Run, Shared
from blockhost.host.settings import HostSettings
from blockhost.host.sink import BatchHandle, KeyedSink, RunHandle, Sink
from blockhost.host.telemetry import Telemetry
from blockhost.model.callers import Caller
from blockhost.model.credentials import Entry
from blockhost.model.limits import NO_LIMITS
from blockhost.model.outcome import ErrorCode, Failure
from blockhost.model.run import Input, Refusal, RefusalReason, RunSpec
from blockhost.secrets.store import SecretStore
from blockhost.supervisor.supervisor import Supervisor

_SHUTTING_DOWN = Failure(
    ErrorCode.SHUTTING_DOWN, "the host shut down before the run had finished", retryable=True
)


class Host:
    """It can serve once `generations.use` has given it a catalogue."""

    def __init__(
        self, settings: HostSettings, secrets: SecretStore | None, telemetry: Telemetry
    ) -> None:
        self.identities = Identities(settings.token_file, settings.callers)
        """A transport asks this who makes each call."""
        self.secrets = secrets
        self.telemetry = telemetry
        self.files = LazyFiles(settings.files, lambda: self.gate.draining)
        """A transport calls this to get the way to stored files."""
        self.slots = admission.Slots(settings.max_runs)
        self.requests = RequestMemory(settings.max_request_memory, settings.max_request_size)
        """A transport reads every request through this."""
        self.supervisor = Supervisor(settings.pool, telemetry, self._on_outages)
        self.on_health: Callable[[], None] = lambda: None
        """Called when `ready` may have changed."""
        self.sessions = 0
        """How many sessions are open. Their transport keeps the count."""
        loop = asyncio.get_running_loop()
        limiter = Limiter(loop)
        self._shared = Shared(
            telemetry,
            Keeper(secrets),
            limiter,
            loop,
            self.files,
            lambda: self.keyed_calls.runs().state,
        )
        self.generations = Generations(settings, self.supervisor, limiter, telemetry)
        self.gate: Gate = Gate(self.generations, self.supervisor, self.slots, self._shared)
        self.keyed_calls: KeyedCalls = KeyedCalls(settings, self.gate, self._shared)
        """A transport calls this to attach to, inspect or cancel a keyed run."""
        self.credential_writes = CredentialWrites(
            secrets, telemetry.log, self.gate.log_denial, lambda: self.gate.draining
        )

    @property
    def ready(self) -> bool:
        return self.supervisor.healthy and not self.gate.draining

    @property
    def registry(self) -> Registry:
        return self.generations.current.registry

    @property
    def runs_in_flight(self) -> int:
        return len(self._shared.runs)

    def runs_waiting_on_limits(self) -> dict[str, int]:
        """Returns how many runs wait, for each block that has a limit."""
        registry, pools = self.generations.current
        return {
            block.name: self._shared.limiter.waiting[block.name]
            + (pools[block.environment].waiting_runs(block.name) if block.limits.workers else 0)
            for block in registry.catalog.blocks
            if block.limits.workers or is_limited(block)
        }

    # For transports.

    def objection_to_run(self) -> Refusal | None:
        """Returns why any run would be refused now, so that its request need not be read."""
        if self.keyed_calls.opened:  # The request may attach, which needs no slot and no worker.
            return None
        is_full = self.slots.taken >= self.slots.total
        return self.gate.unavailability() or (self.slots.refusal if is_full else None)

    def objection_to_batch(self) -> Refusal | None:
        is_full = self.slots.free_for_batches <= 0
        return self.gate.unavailability() or (self.slots.refusal if is_full else None)

    def start(self, spec: RunSpec, sink: Sink) -> RunHandle | Refusal:
        """Starts a run, whose frames go to the sink. The handle must be closed in the end.

        A request with an idempotency key goes to `start_keyed` instead.
        """
        if spec.idempotency_key or spec.skip_outputs:
            return admission.NEEDS_KEY
        call = self.gate.admit(spec, sink)
        if isinstance(call, Refusal):
            return call
        if call.block.limits is not NO_LIMITS and (refusal := self.gate.crowding(call, spec.input)):
            return refusal
        if not self.slots.take_one():
            return self.slots.refusal
        run = Run(self._shared, call, None, self._free_slot)
        run.begin(spec.input)
        return run

    def start_batch(
        self, spec: RunSpec, inputs: Sequence[Input], concurrency: int, sink: Sink
    ) -> Batch | Refusal:
        """Accepts a batch of runs with the settings of `spec`. It must be closed in the end."""
        call = admission.check_batch(spec, inputs, concurrency) or self.gate.admit(spec, sink)
        if isinstance(call, Refusal):
            return call
        granted = self.gate.slots_for_batch(call, inputs, concurrency)
        if isinstance(granted, Refusal):
            return granted
        return Batch(self._shared, call, inputs, self.slots, granted)

    async def start_keyed(self, spec: RunSpec, sink: KeyedSink) -> RunHandle | Refusal:
        """Starts the run that has the request's idempotency key, or attaches to it.

        The run depends neither on its handle nor on this call, which may be cancelled at any point.
        """
        if refusal := admission.check_key(spec.idempotency_key, spec.skip_outputs):
            return refusal
        if spec.validate_only:  # A check must not use the key up.
            return self.start(replace(spec, idempotency_key="", skip_outputs=0), sink)
        call = self.gate.admit(spec, sink)
        if isinstance(call, Admitted):
            has_limits = call.block.limits is not NO_LIMITS
            refusal = self.gate.crowding(call, spec.input) if has_limits else None
            if not refusal and self.slots.take_one():
                return await self.keyed_calls.runs().start(call, spec.input, sink, self._free_slot)
            call = refusal or self.slots.refusal
        block = self.registry.find(spec.block)
        if isinstance(block, Refusal) or call.reason is not RefusalReason.UNAVAILABLE:
            return call
        return await self.keyed_calls.runs().repeat(block, spec, spec.input, sink, call)

    async def start_keyed_batch(
        self, spec: RunSpec, inputs: Sequence[Input], concurrency: int, sink: KeyedSink
    ) -> BatchHandle | Refusal:
        """Does what `start_batch` does, for a request with an idempotency key."""
        from blockhost.host.keyed.batch import KeyedBatch, check_items

        if refusal := admission.check_key(spec.idempotency_key):
            return refusal
        if spec.validate_only:
            return self.start_batch(replace(spec, idempotency_key=""), inputs, concurrency, sink)
        call = admission.check_batch(spec, inputs, concurrency) or self.gate.admit(spec, sink)
        if isinstance(call, Refusal):
            return call
        refusal = (
            await check_items(self.keyed_calls.runs(), call, inputs) or self.gate.unavailability()
        )
        granted = refusal or self.gate.slots_for_batch(call, inputs, concurrency)
        if isinstance(granted, Refusal):
            return granted
        return KeyedBatch(
            self.keyed_calls.runs(), self._shared, call, inputs, sink, self.slots, granted
        )

    def list_credentials(
        self, block: str, caller: Caller, user_id: str = ""
    ) -> list[Entry] | Refusal:
        """Returns the caller's credentials by id. A block's key or a user narrows them."""
        found = self.registry.seen_by(caller).find(block) if block else None
        if isinstance(found, Refusal):
            return found
        return self._shared.keeper.entries_for(found, caller, user_id)

    def count_refusal(self, refusal: Refusal) -> None:
        """A transport calls this for every refusal that it sends, its own included."""
        if self.telemetry.counts:
            self.telemetry.counts.refusals[refusal.reason.name] += 1

    def _free_slot(self, _: Run | None = None) -> None:
        self.slots.give_back(1)

    def _on_outages(self) -> None:
        self.generations.publish()
        self.on_health()

    # For the drain.

    def stop_runs(self) -> None:
        """Cancels every run, and lets no batch begin another item."""
        self._shared.stop_reason = _SHUTTING_DOWN
        for run in list(self._shared.runs):
            run.stop(_SHUTTING_DOWN)

    def give_up_runs(self) -> None:
        """Sends the final frames of the runs that have not stopped."""
        for run in list(self._shared.runs):
            run.give_up(_SHUTTING_DOWN)

    def close(self) -> None:
        self.supervisor.close()
        self.files.close()
