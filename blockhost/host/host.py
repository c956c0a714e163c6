"""The one way in for every transport."""

import asyncio
import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from blockhost.host import admission
from blockhost.host.batch import Batch
from blockhost.host.catalog_limits import with_limits
from blockhost.host.credential_writes import CredentialWrites
from blockhost.host.credentials import Keeper
from blockhost.host.identities import Identities
from blockhost.host.lazy_files import LazyFiles
from blockhost.host.limiter import Limiter, is_limited
from blockhost.host.registry import Registry
from blockhost.host.request_memory import RequestMemory
from blockhost.host.run import Admitted, Run, Shared
from blockhost.host.settings import HostSettings
from blockhost.host.sink import BatchHandle, KeyedSink, RunHandle, Sink
from blockhost.host.telemetry import Telemetry
from blockhost.ipc.messages import Setup
from blockhost.model.callers import Caller
from blockhost.model.catalog import BlockDescription, Catalog, LoadFailure, environment_failure
from blockhost.model.credentials import Entry
from blockhost.model.keyed import RunStatus
from blockhost.model.limits import NO_LIMITS
from blockhost.model.outcome import ErrorCode, Failure, RunFailed
from blockhost.model.run import Input, Refusal, RefusalReason, RunSpec
from blockhost.secrets.store import SecretStore
from blockhost.supervisor.driver import PoolDriver
from blockhost.supervisor.supervisor import Supervisor
from blockhost.supervisor.zygote_link import ZygoteLink

if TYPE_CHECKING:
    from blockhost.host.keyed.runs import KeyedRuns
    from blockhost.storage.runs.records import StoredRun

_SHUTTING_DOWN = Failure(
    ErrorCode.SHUTTING_DOWN, "the host shut down before the run had finished", retryable=True
)


class Generation(NamedTuple):
    """A catalogue and the workers that have its code. A reload makes a new one."""

    registry: Registry
    pools: Mapping[str, PoolDriver]
    """By environment."""


class Host:
    def __init__(
        self,
        settings: HostSettings,
        catalog: Catalog,
        zygotes: Mapping[str, ZygoteLink],
        secrets: SecretStore | None,
        telemetry: Telemetry,
    ) -> None:
        self.identities = Identities(settings.token_file, settings.callers)
        """A transport asks this who makes each call."""
        self.secrets = secrets
        self.telemetry = telemetry
        self.credential_writes = CredentialWrites(
            secrets, telemetry.log, self.log_denial, lambda: self.draining
        )
        self.files = LazyFiles(settings.files, lambda: self.draining)
        """A transport calls this to get the way to stored files."""
        self.slots = admission.Slots(settings.max_runs)
        self.requests = RequestMemory(settings.max_request_memory, settings.max_request_size)
        """A transport reads every request through this."""
        self.supervisor = Supervisor(settings.pool, telemetry, self._on_outages)
        self.on_health: Callable[[], None] = lambda: None
        """Called when `ready` may have changed."""
        self.draining = False
        self.calls_seen = 0
        self.sessions = 0
        """How many are open. Their transport keeps the count."""
        self._settings = settings
        loop = asyncio.get_running_loop()
        self._shared = Shared(
            telemetry, Keeper(secrets), Limiter(loop), loop, self.files, lambda: self._keyed().state
        )
        self.keyed: KeyedRuns | None = None
        """None until the run store is first needed, so that other hosts import none of it."""
        self.use(catalog, zygotes)

    @property
    def ready(self) -> bool:
        return self.supervisor.healthy and not self.draining

    @property
    def registry(self) -> Registry:
        return self.generation.registry

    @property
    def runs_in_flight(self) -> int:
        return len(self._shared.runs)

    def runs_waiting_on_limits(self) -> dict[str, int]:
        """Returns how many runs wait, for each block that has a limit."""
        registry, pools = self.generation
        return {
            block.name: self._shared.limiter.waiting[block.name]
            + (pools[block.environment].waiting_runs(block.name) if block.limits.workers else 0)
            for block in registry.catalog.blocks
            if block.limits.workers or is_limited(block)
        }

    # For transports.

    def objection_to_run(self) -> Refusal | None:
        """Returns why any run would be refused now, so that its request need not be read."""
        if self.keyed:  # The request may attach to a run, which needs no slot and no worker.
            return None
        is_full = self.slots.taken >= self.slots.total
        return self._unavailability() or (self.slots.refusal if is_full else None)

    def objection_to_batch(self) -> Refusal | None:
        is_full = self.slots.free_for_batches <= 0
        return self._unavailability() or (self.slots.refusal if is_full else None)

    def start(self, spec: RunSpec, sink: Sink) -> RunHandle | Refusal:
        """Starts a run, whose frames go to the sink. The handle must be closed in the end.

        A request with an idempotency key goes to `start_keyed` instead.
        """
        if spec.idempotency_key or spec.skip_outputs:
            return admission.NEEDS_KEY
        call = self._admit(spec, sink)
        if isinstance(call, Refusal):
            return call
        if call.block.limits is not NO_LIMITS and (refusal := self._crowding(call, spec.input)):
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
        call = admission.check_batch(spec, inputs, concurrency) or self._admit(spec, sink)
        if isinstance(call, Refusal):
            return call
        granted = self._slots_for_batch(call, inputs, concurrency)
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
        call = self._admit(spec, sink)
        if isinstance(call, Admitted):
            has_limits = call.block.limits is not NO_LIMITS
            refusal = self._crowding(call, spec.input) if has_limits else None
            if not refusal and self.slots.take_one():
                return await self._keyed().start(call, spec.input, sink, self._free_one_slot)
            call = refusal or self.slots.refusal
        block = self.registry.find(spec.block)
        if isinstance(block, Refusal) or call.reason is not RefusalReason.UNAVAILABLE:
            return call
        return await self._keyed().repeat(block, spec, spec.input, sink, call)

    async def start_keyed_batch(
        self, spec: RunSpec, inputs: Sequence[Input], concurrency: int, sink: KeyedSink
    ) -> BatchHandle | Refusal:
        """Does what `start_batch` does, for a request with an idempotency key."""
        from blockhost.host.keyed.batch import KeyedBatch, check_items

        if refusal := admission.check_key(spec.idempotency_key):
            return refusal
        if spec.validate_only:
            return self.start_batch(replace(spec, idempotency_key=""), inputs, concurrency, sink)
        call = admission.check_batch(spec, inputs, concurrency) or self._admit(spec, sink)
        if isinstance(call, Refusal):
            return call
        refusal = await check_items(self._keyed(), call, inputs) or self._unavailability()
        granted = refusal or self._slots_for_batch(call, inputs, concurrency)
        if isinstance(granted, Refusal):
            return granted
        return KeyedBatch(self._keyed(), self._shared, call, inputs, sink, self.slots, granted)

    async def attach_run(
        self,
        caller: Caller,
        key: str,
        sink: KeyedSink,
        skip_outputs: int = 0,
        heartbeat_interval: float = 0.0,
    ) -> RunHandle | Refusal:
        """Follows the caller's run that has this key. It needs no slot, and works in a drain."""
        spec = RunSpec(
            "",
            heartbeat_interval=heartbeat_interval,
            idempotency_key=key,
            skip_outputs=skip_outputs,
            caller=caller,
        )
        run = admission.check_spec(spec) or await self._find_run(caller, key, skip_outputs)
        return run if isinstance(run, Refusal) else self._keyed().attach(run, spec, sink)

    async def get_run(self, caller: Caller, key: str) -> RunStatus | Refusal:
        run = await self._find_run(caller, key)
        return run if isinstance(run, Refusal) else self._keyed().status_of(run)

    async def cancel_run(self, caller: Caller, key: str) -> RunStatus | Refusal:
        """Stops the run on whichever host has it, and waits a few seconds for it to end."""
        run = await self._find_run(caller, key)
        return run if isinstance(run, Refusal) else await self._keyed().cancel(run, caller, key)

    async def _find_run(self, caller: Caller, key: str, skip: int = 0) -> "StoredRun | Refusal":
        self.calls_seen += 1
        refusal = admission.check_key(key, skip, may_name_item=True)
        run = refusal or await self._keyed().find(caller, key)
        if isinstance(run, Refusal) or caller.blocks is None:
            return run
        # The caller may have lost its right to the block since it began the run.
        block = self._permitted(RunSpec(run.block_id, caller=caller))
        is_denial = isinstance(block, Refusal) and block.reason is RefusalReason.PERMISSION_DENIED
        return block if isinstance(block, Refusal) and is_denial else run

    def _keyed(self) -> "KeyedRuns":
        if self.keyed is None:
            self.keyed = self._new_keyed()
            self.keyed.store.start()
        return self.keyed

    def _new_keyed(self) -> "KeyedRuns":
        from blockhost.host.keyed.runs import KeyedRuns

        return KeyedRuns(self._settings.store, self._shared, self.slots.total)

    def _slots_for_batch(
        self, call: Admitted, inputs: Sequence[Input], concurrency: int
    ) -> int | Refusal:
        wanted = min(concurrency or admission.DEFAULT_BATCH_CONCURRENCY, len(inputs))
        limits = call.block.limits
        if limits.concurrency and not limits.per:
            # Twice the limit keeps it busy while results are sent. More would only hold slots.
            wanted = min(wanted, 2 * limits.concurrency)
        if limits.workers or is_limited(call.block):
            if inputs and (refusal := self._crowding(call, inputs[0])):
                return refusal
            wanted = min(wanted, max(1, self._room_to_wait(call)))
        granted = self.slots.take_for_batch(wanted)
        return self.slots.refusal if granted is None else granted

    def list_credentials(
        self, block: str, caller: Caller, user_id: str = ""
    ) -> list[Entry] | Refusal:
        """Returns the caller's credentials by id. A block's key or a user narrows them."""
        found = self.registry.seen_by(caller).find(block) if block else None
        if isinstance(found, Refusal):
            return found
        return self._shared.keeper.entries_for(found, caller, user_id)

    def log_denial(self, caller: Caller, message: str) -> Refusal:
        """Writes the audit line for a call outside the caller's rights, and returns its refusal."""
        if self.telemetry.log.level <= logging.WARNING:
            fields = {"event": "permission_denied", **caller.log_fields(), "error": message}
            self.telemetry.log.write(logging.WARNING, "permission denied", fields)
        return Refusal(RefusalReason.PERMISSION_DENIED, message)

    def count_refusal(self, refusal: Refusal) -> None:
        """A transport calls this for every refusal that it sends, its own included."""
        if self.telemetry.counts:
            self.telemetry.counts.refusals[refusal.reason.name] += 1

    def _admit(self, spec: RunSpec, sink: Sink) -> Admitted | Refusal:
        registry, pools = self.generation
        block = self._permitted(spec) if spec.caller.name else registry.find(spec.block)
        if isinstance(block, Refusal):
            return block
        if refusal := admission.check_spec(spec):
            return refusal
        if not isinstance(spec.input, str):  # The run frees a large input once it has begun.
            spec = replace(spec, input="")
        pool = pools[block.environment]
        return self._unavailability(block.environment) or Admitted(spec, block, pool, sink)

    def _permitted(self, spec: RunSpec) -> BlockDescription | Refusal:
        """Returns the block of a request that lies within its caller's rights."""
        caller = spec.caller
        found = self.registry.seen_by(caller).find(spec.block)
        if isinstance(found, Refusal):
            is_denial = found.reason is RefusalReason.PERMISSION_DENIED
            return self.log_denial(caller, found.message) if is_denial else found
        if spec.approved and not caller.approve:
            message = f'caller "{caller.name}" may not set `approved`, as for block "{found.name}"'
            return self.log_denial(caller, message)
        return found

    def _crowding(self, call: Admitted, input: Input) -> Refusal | None:
        """Refuses a run that would wait, if those that wait like it hold as many slots as are free.

        The runs that wait on one limit can so take half of the free slots, and never all.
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
            f"slots are kept for other blocks (--max-runs {self.slots.total})"
        )
        return Refusal(RefusalReason.UNAVAILABLE, message)

    def _room_to_wait(self, call: Admitted) -> int:
        """Returns how many more runs may wait on the block's limits, each of which takes a slot."""
        waiting = self._shared.limiter.waiting_beside(call.block) + _waiting_for_workers(call)
        return (self.slots.total - self.slots.taken - waiting) // 2

    def _unavailability(self, environment: str = "") -> Refusal | None:
        self.calls_seen += 1
        if self.draining:
            return admission.DRAINING
        outages = self.supervisor.outages
        if environment in outages or not self.supervisor.healthy:
            cause = outages.get(environment) or next(iter(outages.values()))
            problem = f"no worker is available: {cause}"
            return Refusal(RefusalReason.UNAVAILABLE, problem)
        return None

    def _free_slot(self, run: Run) -> None:
        self.slots.give_back(1)

    def _free_one_slot(self) -> None:
        self.slots.give_back(1)

    # For the server's start, reloads and drain.

    async def open_store(self) -> None:
        """Connects to the run store, if the operator has named one. Raises ConfigError."""
        if not self._settings.store.is_in_memory:
            self.keyed = self._new_keyed()
            await self.keyed.open()

    async def close_store(self) -> None:
        if self.keyed:
            await self.keyed.close()

    def use(self, catalog: Catalog, zygotes: Mapping[str, ZygoteLink]) -> None:
        """Serves this catalogue from now on. Calls that were accepted earlier keep their own."""
        settings, log = self._settings, self.telemetry.log
        catalog = with_limits(catalog, settings.limits)
        tracing = self.telemetry.tracing is not None

        def setup_for(part: Catalog) -> Setup:
            return Setup(
                part.roots,
                part.sources,
                settings.policy,
                settings.pool.memory,
                log.level,
                tracing,
                settings.pool.idle_seconds,
                settings.pool.import_timeout,
                settings.pool.kill_grace,
            )

        pools = self.supervisor.open_pools(catalog, zygotes, settings.exclusive, setup_for)
        self._catalog = catalog
        self.generation = Generation(Registry(catalog), pools)
        self._shared.limiter.use(catalog.blocks)
        self._log_failures(catalog.failures)

    async def load_eager_resources(self) -> None:
        """Waits until they are made. A file with one that fails is taken out of the catalogue."""
        pools, before = self.generation.pools, self._catalog.failures
        found = await asyncio.gather(*(pool.eager.load() for pool in pools.values()))
        if any(found):
            for environment, problems in zip(pools, found, strict=True):
                self._catalog = self._catalog.without_modules(environment, problems)
            self._publish()
            self._log_failures(each for each in self._catalog.failures if each not in before)

    def _log_failures(self, failures: Iterable[LoadFailure]) -> None:
        log = self.telemetry.log
        for failure in failures:
            fields = {"path": failure.path, "line": failure.line, "block": failure.block}
            log.write(logging.ERROR, f"failed to load: {failure.message}", fields)

    def _on_outages(self) -> None:
        self._publish()
        self.on_health()

    def _publish(self) -> None:
        """Serves the catalogue, with a load failure for each environment that has an outage."""
        catalog = self._catalog
        outages = [
            environment_failure(name, catalog.parts[name].roots[0], cause)
            for name, cause in self.supervisor.outages.items()
            if name in catalog.parts
        ]
        registry = Registry(dataclasses.replace(catalog, failures=outages + catalog.failures))
        self.generation = self.generation._replace(registry=registry)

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


def _waiting_for_workers(call: Admitted) -> int:
    return call.pool.waiting_runs(call.block.name) if call.block.limits.workers else 0
