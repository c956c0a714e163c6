"""Brings a file to a run's disk, and hands a file to the host. It also works without a host."""

import asyncio
import os
from pathlib import Path
from typing import TypeVar

import msgspec

from blockhost.model import files
from blockhost.model.media_types import is_data_uri, is_web_url
from blockhost.process.copying import copy_file, open_regular
from blockhost.sdk import front
from blockhost.sdk.files import sources
from blockhost.sdk.files.file import File
from blockhost.sdk.files.temporary import TemporaryFolder

T = TypeVar("T")

_LIMIT_WITHOUT_HOST = 10 * 2**30


async def fetch(source: str | File) -> File:
    """Returns the run's own copy of a file. It raises RunFailed if the front says no."""
    if isinstance(source, str) and not (is_data_uri(source) or is_web_url(source)):
        if front.ask_about_file is None:
            raise ValueError("only a host can read it; here, give a File or a pathlib.Path")
        got = await _ask(files.Fetch(source), files.Fetched)
        return _file(sources.Written(Path(os.fsdecode(got.path)), got.name, got.media_type), None)
    folder, limit, owner = await _new_folder()
    if isinstance(source, File):
        return _file(await asyncio.to_thread(_copy, source, folder), owner)
    if is_web_url(source):
        return _file(await sources.download(source, folder, limit), owner)
    return _file(await asyncio.to_thread(sources.write_data_uri, source, folder, limit), owner)


async def store(file: File, ref: str) -> None:
    """Has the front store the file as it is now, under this reference."""
    spilled = await fetch(file) if file._data is not None else None
    path = (spilled or file).path
    await _ask(files.Store(ref, bytes(path), file.name, file.media_type), files.FileInfo)
    if spilled:
        await asyncio.to_thread(path.unlink)


async def lasting_copy(file: File) -> File:
    """Returns a copy that lasts as long as the object, however soon the run ends."""
    folder = TemporaryFolder()
    return _file(await asyncio.to_thread(_copy, file, folder.path), folder)


async def _ask(question: files.Question, kind: type[T]) -> T:
    assert front.ask_about_file
    answer = await front.ask_about_file(msgspec.msgpack.encode(question))
    return msgspec.msgpack.decode(answer, type=kind)


async def _new_folder() -> tuple[Path, int, TemporaryFolder | None]:
    """Returns an empty folder, the limit for a file in it, and the object that keeps it, if any."""
    if front.ask_about_file is None:
        owner = TemporaryFolder()
        return owner.path, _LIMIT_WITHOUT_HOST, owner
    folder = await _ask(files.MakeFolder(), files.Folder)
    return Path(os.fsdecode(folder.path)), folder.max_file_size, None


def _copy(file: File, folder: Path) -> sources.Written:
    path = folder / files.safe_name(file.name)
    if (data := file._data) is not None:
        path.write_bytes(data)
    else:
        with open_regular(file.path) as source:
            copy_file(source, path, lambda: None)
    return sources.Written(path, file.name, file.media_type)


def _file(written: sources.Written, owner: TemporaryFolder | None) -> File:
    file = File._labelled(written.name, written.media_type)
    file._path, file._folder = written.path, owner
    return file
