"""Compares what callers saw of each run with the journal, which the blocks themselves write.

All times come from the machine's monotonic clock. A block reads it after it has begun, and a caller
after a frame has arrived. A line that is later than a final frame therefore shows that the block
worked after the host had sent that frame, however loaded the machine was.
"""

import math
from collections import Counter
from dataclasses import dataclass


@dataclass(slots=True)
class Seen:
    """What the caller knows of one run."""

    block: str
    sent_at: float
    code: str = ""
    """The final frame's code, or "" if there was none."""
    ended_at: float = math.inf
    block_started: bool = True
    had_output: bool = False
    cancelled_at: float = math.inf
    """When the host had answered a call that was sent after the cancel, on the same connection."""


class Journal:
    """Remembers only the runs since the last audit, so its memory does not grow with the soak."""

    def __init__(self, path, cancel_allowance):
        """A worker can lose its CPU between the host's last check and the block's first line. So a
        run counts as late only if it begins `cancel_allowance` seconds after its cancel."""
        path.touch()
        self._path, self._offset = path, 0
        self._cancel_allowance = cancel_allowance
        self.runs: dict[int, Seen] = {}
        self.kills: dict[int, float] = {}
        """When the soak killed each worker, by its process id."""
        self.runs_by_worker = Counter()
        self.longest_after_cancel = 0.0

    def audit(self):
        """Returns the problems of the runs since the last audit. All of them must have ended."""
        problems, workers = [], {}
        for event, number, pid, time in self._new_lines():
            if problem := self._check_line(event, self.runs.get(number), time, number in workers):
                problems.append(f"run {number} {problem} at {time}: {self.runs.get(number)}")
            if event == b"began":
                workers[number] = pid
        for number, run in self.runs.items():
            if problem := self._check_run(run, workers.get(number)):
                problems.append(f"run {number} {problem}: {run}")
        self.runs_by_worker.update(workers.values())
        self.runs.clear()
        return problems

    def _new_lines(self):
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                self._offset += len(line)
                event, number, pid, time = line.split()
                yield event, int(number), int(pid), float(time)

    def _check_line(self, event, run, time, has_begun):
        if run is None:
            return f"{event.decode()} after its round was over"
        if time > run.ended_at:
            return f"{event.decode()} after its final frame"
        if event != b"began":
            return None
        if has_begun:
            return "began twice"
        if not run.block_started:
            return "began although block_started was false"
        self.longest_after_cancel = max(self.longest_after_cancel, time - run.cancelled_at)
        if time - run.cancelled_at > self._cancel_allowance:
            return "began after its cancel"
        return None

    def _check_run(self, run, pid):
        if not run.code and run.cancelled_at == math.inf:
            return "had no final frame"
        if pid is None and (run.had_output or run.code == "DONE"):
            return "had a result but never began"
        if run.code == "WORKER_LOST" and not self._was_killed(run, pid):
            return "lost a worker that the soak did not kill"
        return None

    def _was_killed(self, run, pid):
        if pid is not None:
            return self.kills.get(pid, math.inf) < run.ended_at
        # It wrote no line, so its worker is unknown. The host may hear of a death a little late.
        return any(run.sent_at - 1 < time < run.ended_at for time in self.kills.values())
