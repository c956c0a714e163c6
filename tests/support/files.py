"""A host that serves the blocks of tests/files, and what tests ask about it."""

import contextlib
import hashlib
import io
import os
from pathlib import Path

import pytest

from blockhost.client import CallError, Client, RunError
from tests.support.host import Host

BLOCKS = Path(__file__).parents[1] / "files/blocks"
UNKNOWN = "bhfile_" + "0" * 32


@contextlib.contextmanager
def serving(scratch, *args, **options):
    """Yields a host that has a `client`, and its `scratch` folder."""
    flags = ["--strict", "--workers", 1, "--scratch-dir", scratch]
    with Host(BLOCKS, *flags, *args, **options) as host, Client(host.address, retries=0) as client:
        host.client, host.scratch = client, scratch
        yield host


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def read(client, file):
    client.get_file(file, buffer := io.BytesIO())
    return buffer.getvalue()


def on_disk(folder):
    """The names of all files below the folder, which may be changing."""
    return sorted(name for _, _, names in os.walk(folder) for name in names)


def refused(status, call, *args, **options):
    """The message with which the call is refused."""
    with pytest.raises(CallError) as caught:
        call(*args, **options)
    assert (caught.value.status.name, caught.value.refused) == (status, True), caught.value
    return caught.value.message


def failed(code, client, block, data=None):
    with pytest.raises(RunError) as caught:
        client.run(block, data)
    assert caught.value.code == code, caught.value
    return caught.value
