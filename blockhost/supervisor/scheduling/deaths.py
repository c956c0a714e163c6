"""Decides what a worker's death means for its pool, its runs and the block that is to blame."""

import logging
from collections.abc import Sequence

from blockhost.ipc.tickets import BLOCK_MASK
from blockhost.model.outcome import Failure
from blockhost.process.exits import describe_exit
from blockhost.supervisor.scheduling import blame
from blockhost.supervisor.scheduling.blame import Exit, Fault, Verdict
from blockhost.supervisor.scheduling.commands import Commands, Log
from blockhost.supervisor.scheduling.conduct import Conduct
from blockhost.supervisor.scheduling.fleet import Fleet
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import BlockState, WorkerState
from blockhost.supervisor.scheduling.table import ExitCause
from blockhost.supervisor.scheduling.watchdog import Watchdog


class Deaths:
    def __init__(
        self,
        settings: PoolSettings,
        fleet: Fleet,
        conduct: Conduct,
        blocks: Sequence[BlockState],
        commands: Commands,
    ) -> None:
        self.start_problems: dict[WorkerState, str] = {}
        """What each worker said as it failed to start, until it has exited."""
        self._settings = settings
        self._fleet = fleet
        self._conduct = conduct
        self._blocks = blocks
        self._commands = commands

    def judge(self, worker: WorkerState, exit: Exit, watchdog: Watchdog | None) -> Verdict:
        """Returns why the worker died, and counts that against the block to blame.

        A worker that never became ready has no watchdog.
        """
        self._note_if_failed_to_start(worker, exit, was_ready=watchdog is not None)
        watchdog = watchdog or Watchdog(worker, self._settings)
        watchdog.pulse = exit.pulse
        verdict = watchdog.verdict or blame.judge_crash(exit, watchdog.suspect(), self._settings)
        if worker.exit_cause is ExitCause.RETIRED:
            return verdict
        level = logging.ERROR if worker.exit_cause is ExitCause.CRASHED else logging.WARNING
        self._commands.append(Log(level, f"worker {worker.pid} {describe_exit(exit.status)}"))
        if verdict.culprit:
            reason = verdict.fault.describe(self._settings)
            self._conduct.note_lost_worker(self._culprit(verdict), reason, verdict.from_outside)
        return verdict

    def lost_run(self, ticket: int, exit: Exit, verdict: Verdict) -> Failure:
        return blame.lost_run(ticket, exit, verdict, self._culprit(verdict).name, self._settings)

    def lost_import(
        self, worker: WorkerState, block: BlockState, exit: Exit, fault: Fault
    ) -> Failure | None:
        """Returns the failure for the block's waiting runs, or None to try the import again."""
        block.import_deaths += 1
        # One crash may have come from outside, so the import gets a second try.
        if fault is Fault.CRASH and block.import_deaths <= 1:
            return None
        making = [each.name for each in worker.resources.values() if not each.is_made]
        failure = blame.lost_import(block.name, making, exit, fault, self._settings)
        block.import_problem = failure.message
        return failure

    def _note_if_failed_to_start(self, worker: WorkerState, exit: Exit, was_ready: bool) -> None:
        problem = self.start_problems.pop(worker, "")
        # A death during a block's import or run is that block's, and must stop no other.
        in_use = worker.importing or worker.runs_given or self._fleet.has_settled(worker)
        crashed_unused = worker.exit_cause is ExitCause.CRASHED and not in_use
        if worker.exit_cause is not ExitCause.RETIRED and (not was_ready or crashed_unused):
            self._fleet.note_failed_start(problem or exit.describe())

    def _culprit(self, verdict: Verdict) -> BlockState:
        return self._blocks[verdict.culprit & BLOCK_MASK]
