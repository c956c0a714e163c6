"""The calls that name a run by its key, and the opening of the run store that they need."""

from typing import TYPE_CHECKING

from blockhost.host import admission
from blockhost.host.gate import Gate
from blockhost.host.run import Shared
from blockhost.host.settings import HostSettings
from blockhost.host.sink import KeyedSink, RunHandle
from blockhost.model.callers import Caller
from blockhost.model.keyed import RunStatus
from blockhost.model.run import Refusal, RefusalReason, RunSpec

if TYPE_CHECKING:
    from blockhost.host.keyed.runs import KeyedRuns
    from blockhost.storage.runs.records import StoredRun


class KeyedCalls:
    def __init__(self, settings: HostSettings, gate: Gate, shared: Shared) -> None:
        self.opened: KeyedRuns | None = None
        """None until the run store is first needed, so that other hosts import none of it."""
        self._settings = settings
        self._gate = gate
        self._shared = shared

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
        return run if isinstance(run, Refusal) else self.runs().attach(run, spec, sink)

    async def get_run(self, caller: Caller, key: str) -> RunStatus | Refusal:
        run = await self._find_run(caller, key)
        return run if isinstance(run, Refusal) else self.runs().status_of(run)

    async def cancel_run(self, caller: Caller, key: str) -> RunStatus | Refusal:
        """Stops the run on whichever host has it, and waits a few seconds for it to end."""
        run = await self._find_run(caller, key)
        return run if isinstance(run, Refusal) else await self.runs().cancel(run, caller, key)

    async def _find_run(self, caller: Caller, key: str, skip: int = 0) -> "StoredRun | Refusal":
        self._gate.calls_seen += 1
        refusal = admission.check_key(key, skip, may_name_item=True)
        run = refusal or await self.runs().find(caller, key)
        if isinstance(run, Refusal) or caller.blocks is None:
            return run
        # The caller may have lost its right to the block since it began the run.
        block = self._gate.permitted(RunSpec(run.block_id, caller=caller))
        is_denial = isinstance(block, Refusal) and block.reason is RefusalReason.PERMISSION_DENIED
        return block if isinstance(block, Refusal) and is_denial else run

    def runs(self) -> "KeyedRuns":
        """Returns the keyed runs, and opens the store in memory if none is open."""
        if self.opened is None:
            self.opened = self._new_runs()
            self.opened.store.start()
        return self.opened

    def _new_runs(self) -> "KeyedRuns":
        from blockhost.host.keyed.runs import KeyedRuns

        return KeyedRuns(self._settings.store, self._shared, self._settings.max_runs)

    async def open_store(self) -> None:
        """Connects to the run store, if the operator has named one. Raises ConfigError."""
        if not self._settings.store.is_in_memory:
            self.opened = self._new_runs()
            await self.opened.open()

    async def close_store(self) -> None:
        if self.opened:
            await self.opened.close()
