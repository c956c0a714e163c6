import sys

import pytest

from blockhost.process.table import count_memory_kills


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has this count")
def test_the_kernel_tells_how_many_processes_it_killed_for_memory():
    assert count_memory_kills() >= 0
