"""Fetches the files that a run's input names, before the block starts.

Validation finds them, wherever they are nested, and leaves an empty `File` in the place of each.
Those are then filled. The input is validated again only if a validator of the block's own looked
at an empty one, or if a file could not be had, so that the violation gets its path.
"""

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from blockhost.model import files
from blockhost.model.outcome import ErrorCode, Failure, RunFailed
from blockhost.sdk.errors import InvalidInput, message_of
from blockhost.sdk.files import exchange, sources
from blockhost.sdk.files.file import File, reading_input, rejection
from blockhost.sdk.transient import verdict_on

T = TypeVar("T")

_AT_ONCE = 8
# An HTTP client's errors may quote the URL, whose query may be a signature.
_QUERY = re.compile(r"\?[^\s']+")
# A validator that makes a new file each time it runs would otherwise be run for ever.
_MAX_ROUNDS = 8


async def admit_with_files(admit: Callable[[], T]) -> T:
    """Calls `admit`, which validates an input, and returns its result once the files are here."""
    intake = _Intake()
    for _ in range(_MAX_ROUNDS):
        try:
            admitted = intake.validate(admit)
        except InvalidInput as error:
            if not intake.was_early():
                error.retryable = intake.may_work_later
                raise
            await intake.fetch()
        else:
            is_final = not intake.was_early()
            if await intake.fetch() and is_final:
                return admitted
    raise InvalidInput("Invalid input: its validators name other files each time that they run")


class _Intake:
    def __init__(self) -> None:
        self.may_work_later = False
        self._files: dict[object, File] = {}
        self._awaited: list[tuple[object, str | File]] = []
        self._problems: dict[object, str] = {}

    def validate(self, admit: Callable[[], T]) -> T:
        token = reading_input.set(self._take)
        try:
            return admit()
        finally:
            reading_input.reset(token)

    def _take(self, source: str | File) -> File:
        key: object = source
        if isinstance(source, File):
            if source._path is None and source._data is None:
                # It is one of this intake's, or was validated outside any run.
                return self._take(source._source) if source._source else source
            key = (source._path, source._data, source.name, source.media_type)
        if key in self._problems:
            raise rejection(self._problems[key])
        if key not in self._files:
            self._files[key] = File._awaited(source)
            self._awaited.append((key, source))
        return self._files[key]

    def was_early(self) -> bool:
        """Returns whether a validator looked at a file that has not been fetched."""
        return any(self._files[key]._is_missed for key, _ in self._awaited)

    async def fetch(self) -> bool:
        """Fetches the files that are awaited, and returns whether all of them could be had."""
        queue, self._awaited = self._awaited[::-1], []
        failures: list[Failure] = []
        known_problems = len(self._problems)

        async def work() -> None:
            while queue and not failures:
                if failure := await self._fetch(*queue.pop()):
                    failures.append(failure)

        await asyncio.gather(*(work() for _ in range(min(_AT_ONCE, len(queue)))))
        if failures:
            raise RunFailed(failures[0])
        return len(self._problems) == known_problems

    async def _fetch(self, key: object, source: str | File) -> Failure | None:
        """Fetches one file. A fault of the input is noted, and one of the host is returned."""
        try:
            self._files[key]._arrive(await exchange.fetch(source))
        except Exception as error:
            shown = sources.shown(source) if isinstance(source, str) else repr(source)
            if isinstance(error, RunFailed):
                if error.failure.code is not ErrorCode.INVALID_INPUT:
                    return replace(error.failure, message=f"cannot fetch {shown}: {error}")
                self._problems[key] = str(error)
            elif isinstance(error, sources.TooLarge | MemoryError) or _is_disk_full(error):
                return Failure(ErrorCode.RESOURCE_LIMIT, f"cannot fetch {shown}: {error}")
            else:
                cause = str(error) if hasattr(error, "status_code") else message_of(error)
                self._problems[key] = f"cannot fetch {shown}: {_QUERY.sub('', cause)}"
                self.may_work_later |= verdict_on(error).retryable
        return None


def _is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in files.NO_ROOM
