"""Keeps the bytes of the requests that the front holds within `--max-request-memory`.

A request's size is known only once it has been read, so an upload first reserves room for the
largest request, and gives back what it did not need. Calls wait in order for that room.

One such reservation is kept as a spare. If the line stops moving, calls are read there one by one.
Those that turn out to be small are served and the others are refused, so neither long runs nor
silent callers can shut everyone out.
"""

import asyncio
import weakref
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from time import monotonic

import msgspec

from blockhost.model.run import Refusal, RefusalReason
from blockhost.process import allocator

# A transport may buffer this much of any call before it is read, so such requests are not counted.
SMALL_REQUEST_BYTES = 64 * 1024
_MAX_WAITING = 1024
# The line is stuck once no upload has ended and no room has been freed for this long.
_PATIENCE_SECONDS = 5.0
# While the line is stuck, an upload may keep the spare, or any other room, for this long.
_SPARE_SECONDS, _UPLOAD_SECONDS = 0.5, 60.0
_CHECK_SECONDS = 0.1


class Body(msgspec.Struct):
    """A request that has been read. It counts against the limit until it is released."""

    _data: bytes
    counted: int = 0
    """How many bytes it counts for. A small request counts for none."""
    _give_back: Callable[[int], None] | None = None

    def take(self) -> bytes:
        """Returns the bytes, and keeps no reference to them."""
        data, self._data = self._data, b""
        return data

    def release_with(self, view: memoryview) -> None:
        """Releases the request as soon as nothing refers to this view of it."""
        weakref.finalize(view, self.release).atexit = False

    def release(self, *_: object) -> None:
        """Frees the request's room. A second call is harmless, and it can serve as a callback."""
        if self.counted and self._give_back:
            counted, self.counted = self.counted, 0
            self._give_back(counted)


class _Upload:
    turn: "asyncio.Future[None]"
    """Is done once a call that had to wait has room."""
    since = 0.0
    is_evicted = False

    def __init__(self) -> None:
        task = asyncio.current_task()
        assert task
        self.task = task


class RequestMemory:
    def __init__(self, total: int, largest: int) -> None:
        """`largest` is `--max-request-size`, and `total` is at least twice that."""
        self.held = 0
        """The bytes of the requests that have been read and not released."""
        self._room, self._largest = total - largest, largest
        self._uploads: dict[_Upload, None] = {}
        self._spare: _Upload | None = None
        self._waiting: OrderedDict[_Upload, None] = OrderedDict()
        self._blocked_since: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        limit = f"(--max-request-memory {total:,})"
        self._full = Refusal(RefusalReason.UNAVAILABLE, f"no room is left for requests {limit}")
        self._too_slow = Refusal(
            RefusalReason.UNAVAILABLE,
            f"the request was slow to arrive, and other calls needed its room {limit}",
        )

    async def receive(
        self, read: Callable[[], Awaitable[bytes]], objection: Callable[[], Refusal | None]
    ) -> Body | Refusal:
        """Calls `read` once there is room, unless `objection` gives a reason not to."""
        if refusal := objection():
            return refusal
        upload = _Upload()
        try:
            if self._waiting or not self._reserve(upload):
                if len(self._waiting) >= _MAX_WAITING:
                    return self._full
                await self._join_line(upload)
                if refusal := objection():
                    return refusal
            return self._count(upload, await read())
        except asyncio.CancelledError:
            if upload.is_evicted and not upload.task.uncancel():
                return self._too_slow
            raise
        finally:
            self._remove(upload)
            if self._waiting:
                self._share_out()

    def admit(self, data: memoryview) -> Body | Refusal:
        """Counts a request that a session has already read, or refuses it for lack of room.

        A session cannot reserve room before it reads, since it would hold that while it is idle.
        The request may therefore use the spare.
        """
        size = len(data) if len(data) > SMALL_REQUEST_BYTES else 0
        if size and size > self._free + (0 if self._spare else self._largest):
            return self._full
        self.held += size
        return Body(bytes(data), size, self._give_back)

    @property
    def _free(self) -> int:
        return self._room - self.held - self._largest * len(self._uploads)

    def _reserve(self, upload: _Upload) -> bool:
        if self._free < self._largest:
            self._blocked_since = self._blocked_since or monotonic()
            return False
        self._uploads[upload] = self._blocked_since = None
        upload.since = monotonic()
        return True

    def _join_line(self, upload: _Upload) -> Awaitable[None]:
        upload.turn = self._loop.create_future()
        self._waiting[upload] = None
        self._share_out()
        return upload.turn

    def _count(self, upload: _Upload, data: bytes) -> Body | Refusal:
        if upload is not self._spare:
            self._blocked_since = None
        if len(data) <= SMALL_REQUEST_BYTES:
            return Body(data)
        self._remove(upload)
        if len(data) >= allocator.SEPARATE_BYTES:
            allocator.return_freed_memory()  # The pieces that it arrived in would stay resident.
        # A transport refuses a request over the limit as soon as it has it.
        size = min(len(data), self._largest)
        # A request that has arrived goes before one that is slow to arrive.
        if size > self._free and not self._evict_oldest(_PATIENCE_SECONDS):
            return self._full
        self.held += size
        return Body(data, size, self._give_back)

    def _give_back(self, size: int) -> None:
        # A garbage collection may call this in any thread, or in the middle of another method.
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._free_up, size)

    def _free_up(self, size: int) -> None:
        self.held -= size
        self._blocked_since = None
        self._share_out()

    def _share_out(self) -> None:
        waiting = self._waiting
        if waiting and self._is_stuck():
            self._evict_oldest(_UPLOAD_SECONDS)
        while waiting and self._reserve(next(iter(waiting))):
            _wake(waiting.popitem(last=False)[0])
        if waiting and self._is_stuck():
            if self._spare and monotonic() - self._spare.since > _SPARE_SECONDS:
                self._evict(self._spare)
            if not self._spare:
                # The newest goes first, or each new call would wait for all the silent ones.
                self._spare = waiting.popitem()[0]
                self._spare.since = monotonic()
                _wake(self._spare)
        if waiting and not self._timer:
            self._timer = self._loop.call_later(_CHECK_SECONDS, self._check_again)

    def _check_again(self) -> None:
        self._timer = None
        self._share_out()

    def _is_stuck(self) -> bool:
        since = self._blocked_since
        return since is not None and monotonic() - since > _PATIENCE_SECONDS

    def _evict_oldest(self, seconds: float) -> bool:
        """Ends the oldest upload if it has taken this long, and returns whether it did."""
        oldest = next(iter(self._uploads), None)
        if oldest is None or monotonic() - oldest.since < seconds:
            return False
        self._evict(oldest)
        return True

    def _evict(self, upload: _Upload) -> None:
        self._remove(upload)
        upload.is_evicted = True
        upload.task.cancel()

    def _remove(self, upload: _Upload) -> None:
        self._uploads.pop(upload, None)
        self._waiting.pop(upload, None)
        if self._spare is upload:
            self._spare = None


def _wake(upload: _Upload) -> None:
    if not upload.turn.done():  # Its caller may just have left.
        upload.turn.set_result(None)
