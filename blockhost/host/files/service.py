"""The host's files: the way in for every transport, and their upkeep."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from blockhost._errors import ConfigError
from blockhost.host.files.runs import RunFiles
from blockhost.host.files.transfers import Download, Refused, Upload, refusing
from blockhost.host.files.waiting import WaitingInputs
from blockhost.host.settings import FileSettings
from blockhost.model.callers import Caller
from blockhost.model.files import FileInfo, new_reference
from blockhost.model.run import RefusalReason
from blockhost.process import scratch
from blockhost.storage.files.backend import Backend
from blockhost.storage.files.disk import DiskBackend
from blockhost.storage.files.errors import FileError
from blockhost.storage.files.store import FileStore, NewFile

log = logging.getLogger("blockhost.files")

_THREADS = 64
# Each transfer holds a descriptor and a few pieces of its file.
_MAX_TRANSFERS = 256


class Files:
    """The calls raise `Refused`. All work on a disk, a hash or S3 happens in threads."""

    def __init__(self, settings: FileSettings, is_draining: Callable[[], bool]) -> None:
        self.transfers = 0
        """The uploads and downloads in progress."""
        self._settings = settings
        self._is_draining = is_draining
        self._folder = scratch.ProcessFolder(settings.scratch_dir)
        self._store = FileStore(
            self._backend(), self._folder.path, settings.ttl, settings.max_size, settings.quota
        )
        self.waiting = WaitingInputs(self._store.ledger)
        # With threads of their own, long copies hold up no other work of the front.
        self._threads = ThreadPoolExecutor(_THREADS, "files")
        self._upkeep = asyncio.create_task(self._sweep_for_ever())

    def _backend(self) -> Backend:
        if self._settings.store_url:
            return _s3_backend(self._settings.store_url)
        return DiskBackend(self._disk_folder)

    def _disk_folder(self) -> Path:
        if lasting := self._settings.lasting_folder:
            return scratch.private_folder(lasting)
        return scratch.private_folder(self._folder.path() / "stored")

    @contextlib.contextmanager
    def upload(
        self, name: str, media_type: str, size: int | None, caller: Caller
    ) -> Iterator[Upload]:
        """Begins a new file. It is kept only if the `with` ends without error, after `finish`."""
        if self._is_draining():
            raise Refused(RefusalReason.UNAVAILABLE, "the host is shutting down")
        with self._transfer():
            file = NewFile(self._store, new_reference(), name, media_type, size, caller.name)
            upload, succeeded = Upload(file, self._threads), False
            try:
                yield upload
                succeeded = True
            finally:
                upload.close(succeeded)

    @contextlib.contextmanager
    def download(self, ref: str, caller: Caller) -> Iterator[Download]:
        """Holds a file for reading. It works during a drain, when runs still make outputs."""
        with self._transfer():
            download = Download(self._store, ref, caller.name, self._threads)
            with contextlib.closing(download):
                yield download

    async def delete(self, ref: str, caller: Caller) -> None:
        with refusing():
            await asyncio.wrap_future(self._threads.submit(self._store.delete, ref, caller.name))

    async def describe(self, refs: Iterable[str], caller: Caller) -> list[FileInfo]:
        """Returns those of the caller's files that can be found. It refuses nothing."""

        def find(ref: str) -> FileInfo | None:
            try:
                return self._store.find(ref, caller.name)
            except FileError:
                return None

        searches = (asyncio.wrap_future(self._threads.submit(find, ref)) for ref in refs)
        return [file for file in await asyncio.gather(*searches) if file]

    def for_run(self, caller: Caller) -> RunFiles:
        return RunFiles(self._store, self._settings.roots, self._threads, caller.name)

    @contextlib.contextmanager
    def _transfer(self) -> Iterator[None]:
        if self.transfers >= _MAX_TRANSFERS:
            message = f"{_MAX_TRANSFERS} files are being sent or read already"
            raise Refused(RefusalReason.UNAVAILABLE, message)
        self.transfers += 1
        try:
            with refusing():
                yield
        finally:
            self.transfers -= 1

    async def _sweep_for_ever(self) -> None:
        problem = ""
        while True:
            try:
                await asyncio.wrap_future(self._threads.submit(self._sweep))
                problem = ""
            except FileError as error:
                if problem != (problem := str(error)):
                    # A wrong bucket or key first shows here, so the operator gets the details.
                    details = f" ({error.__cause__})" if error.__cause__ else ""
                    log.warning("could not remove expired files: %s%s", error, details)
            except Exception:
                log.exception("could not remove expired files")
            await asyncio.sleep(scratch.sweep_interval(self._settings.ttl))

    def _sweep(self) -> None:
        self.waiting.hold_their_files()
        self._store.sweep()

    def close(self) -> None:
        self._upkeep.cancel()
        self._threads.shutdown()
        self._folder.remove()


def _s3_backend(url: str) -> Backend:
    try:
        from blockhost.storage.files.s3 import S3Backend

        return S3Backend(url)
    except ImportError as error:
        hint = "install it with: pip install 'blockhost[s3]'"
        raise ConfigError(f"--file-store needs the package {error.name}", hint) from None
    except Exception as error:
        hint = "check the AWS_ variables and ~/.aws/config"
        raise ConfigError(f"--file-store {url}: {error}", hint) from None
