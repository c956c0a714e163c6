"""Holds what the callers saw to the block's journal, and to each other."""

from collections import defaultdict
from typing import NamedTuple

# The faults of the test can end any run in these ways.
_ACCIDENTS = {"WORKER_LOST", "HOST_LOST", "SHUTTING_DOWN"}


class Execution(NamedTuple):
    token: str
    worker: int


class Journal:
    def __init__(self, folder):
        self.began, self.finished = defaultdict(list), defaultdict(list)
        self._path, self._position = folder / "journal", 0
        self._path.touch()

    def read(self):
        """Takes in the lines that are new, and returns itself."""
        with open(self._path, "rb") as file:
            file.seek(self._position)
            *lines, _ = file.read().split(b"\n")
        for line in lines:
            self._position += len(line) + 1
            event, key, token, worker = line.decode().split()
            getattr(self, event)[key].append(Execution(token, int(worker)))
        return self


def ending_of(sightings):
    """Returns the code with which the key's run ended, or "" if nobody has been told."""
    endings = (each.ending for each in sightings if each.ending and each.ending.block_started)
    return next((ending.code for ending in endings), "")


def problem_with(job, sightings, began, has_finished, was_cancelled):
    """Returns how one key broke a promise, or "" if it broke none."""
    if len(began) > 1:
        return f"its block ran {len(began)} times"
    # A run whose block never began has freed its key, so a key can have had several of those.
    unbegun = {each.run_id for each in sightings if each.ending and not each.ending.block_started}
    real = [each for each in sightings if each.count or (each.ending and each.ending.block_started)]
    ended = [each for each in real if each.ending]
    if not ended:
        return "nobody was told its ending"
    if len({each.run_id for each in real}) > 1:
        return "it had several runs"
    if ended[0].run_id in unbegun:
        return "a caller was told that its block never began"
    if sum(not each.attached for each in sightings if each.run_id == ended[0].run_id) > 1:
        return "several callers were told that they began it"
    codes, digests = ({each.ending[n] for each in ended} - {""} for n in (0, 2))
    if len(codes) > 1 or len(digests) > 1:
        return f"its callers saw different endings: {sorted(codes)}"
    (code,), count = codes, ended[0].count
    if any(each.count != count if each.ending else each.count > count for each in real):
        return "its callers saw different counts of outputs"
    yielded = [(f"{each.token}:{n}:", job.padding) for each in began for n in range(job.outputs)]
    if any(each.outputs != yielded[each.skipped : each.count] for each in real):
        return "a caller saw outputs that its block did not yield"
    if code == ("BLOCK_FAILED" if job.fails else "DONE"):
        return "" if has_finished and count == job.outputs else f"it ended early with {code}"
    is_explained = code in _ACCIDENTS or (code == "CANCELLED" and was_cancelled)
    return "" if is_explained else f"nothing explains its ending, {code}"
