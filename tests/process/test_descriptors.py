import mmap
import os
from types import SimpleNamespace

import pytest

from blockhost.process import descriptors


@pytest.mark.parametrize(
    ("libc", "in_memory"),
    [
        (descriptors.libc, hasattr(descriptors.libc, "memfd_create")),
        (SimpleNamespace(memfd_create=lambda *_: -1), False),
        (SimpleNamespace(), False),
    ],
    ids=["from libc", "refused", "missing"],
)
def test_a_shared_file_needs_no_memfd_create_in_python(monkeypatch, libc, in_memory):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.setattr(descriptors, "libc", libc)
    with open(descriptors.shared_file(64), "rb") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:2] = b"hi"
        assert file.read() == b"hi" + bytes(62)
        assert not os.get_inheritable(file.fileno())
        assert os.fstat(file.fileno()).st_nlink == 0
        if in_memory:
            assert "memfd:" in os.readlink(f"/proc/self/fd/{file.fileno()}")
