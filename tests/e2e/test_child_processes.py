"""Blocks that hand their own functions to processes which do not inherit the worker's memory."""

import subprocess
import sys

import pytest

from tests.discovery.harness import write
from tests.support.host import Host, cli

WORK = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    import joblib

    def triple(number):
        import factors
        return number * factors.FACTOR

    def executor(method, function=triple, argument=2):
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            return pool.submit(function, argument).result()

    def pool(method):
        with multiprocessing.get_context(method).Pool(1) as pool:
            return pool.apply(triple, [2])

    def nested(method):
        return executor(method, pool, "spawn")

    def parallel(backend):
        return joblib.Parallel(2, backend)([joblib.delayed(triple)(2)])[0]
"""
BLOCK = """
    from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, SchemaField
    from . import work

    class PoolBlock(Block):
        class Input(BlockSchemaInput):
            way: str = SchemaField()

        class Output(BlockSchemaOutput):
            value: int = SchemaField()

        def __init__(self):
            super().__init__(
                id="pool", input_schema=self.Input, output_schema=self.Output,
                test_input=[{"way": "executor forkserver"}, {"way": "parallel loky"}],
                test_output=[("value", 6)] * 2,
            )

        def run(self, input_data, **kwargs):
            name, method = input_data.way.split()
            yield "value", getattr(work, name)(method)
"""


def folder(path, factor=3):
    return write(path, {"pools.py": BLOCK, "work.py": WORK, "factors.py": f"FACTOR = {factor}"})


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    blocks = folder(tmp_path_factory.mktemp("blocks"))
    with Host(blocks, "--strict") as started:
        write(blocks, {"factors.py": "FACTOR = 100", "work.py": "raise SystemExit"})
        yield started


@pytest.mark.parametrize("way", ["executor spawn", "nested forkserver", "parallel loky"])
def test_a_child_has_the_code_of_its_worker_whatever_is_on_disk(host, way):
    result = host.run("PoolBlock", {"way": way})
    assert (result.error, result.values) == (None, [6])


@pytest.mark.slow
def test_a_fixture_may_start_children(tmp_path):
    done = cli("test", folder(tmp_path))
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout


@pytest.mark.slow
def test_children_in_an_authors_tests_have_the_blocks_that_were_loaded_last(tmp_path):
    script = """if True:
        import sys
        from blockhost.testing import load_blocks, run_block_sync
        for path in sys.argv[1:]:
            for way in ("pool forkserver", "parallel loky"):
                result = run_block_sync(load_blocks(path)["PoolBlock"], {"way": way})
                print(result.outputs[0].value)
    """
    folders = [folder(tmp_path / "a", 3), folder(tmp_path / "b", 4)]
    printed = subprocess.check_output([sys.executable, "-c", script, *folders], timeout=120)
    assert printed.split() == [b"6", b"6", b"8", b"8"]
