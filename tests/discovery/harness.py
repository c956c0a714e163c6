"""Discovery forks and the importer changes `sys.modules`, so tests run both in a fresh process."""

import multiprocessing
import os
import textwrap
import traceback

from blockhost._errors import UserError
from blockhost.model.catalog import Catalog

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["pytest", "blockhost.discovery.discover", "blockhost.discovery.probe", __name__]
)

IMPORTS = (
    "from backend.blocks._base import Block, BlockSchemaInput, BlockSchemaOutput\n"
    "from backend.data.model import SchemaField\n"
)


def block(name, *, id=None, before="", init="pass", value='"ok"', arguments=""):
    """A file's text: `before`, two lines of imports, then a block that yields `value`."""
    return (
        textwrap.dedent(before).rstrip(" ")
        + IMPORTS
        + f"""class {name}(Block):
    class Output(BlockSchemaOutput):
        value: object = SchemaField()
    def __init__(self):
        {init}
        super().__init__(id={id or name.lower()!r}, output_schema=self.Output, {arguments})
    async def run(self, input_data, **kwargs):
        yield "value", {value}
"""
    )


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
    return folder


def fresh(code, **variables):
    """Executes `code` in a new process and returns its variable `result`."""
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    arguments = (sender, textwrap.dedent(code), variables, dict(os.environ))
    process = _CONTEXT.Process(target=_execute, args=arguments)
    process.start()
    sender.close()
    with receiver:
        failure, result = receiver.recv()
    process.join()
    if failure:
        raise failure
    return result


def _execute(sender, code, variables, environment):
    os.environ.clear()
    os.environ.update(environment)
    try:
        exec(code, variables)
        sender.send((None, variables.get("result")))
    except UserError as error:
        sender.send((error, None))
    except BaseException:
        sender.send((AssertionError(traceback.format_exc()), None))


def find(*paths, **options):
    code = "from blockhost.discovery.discover import discover; result = discover(paths, **options)"
    return fresh(code, paths=[str(path) for path in paths], options=options)


_WORKER = """
import asyncio, sys
from blockhost.discovery.importer import install, load_class
install(catalog.roots, catalog.sources)

def run(name):
    [found] = [block for block in catalog.blocks if block.name == name]
    return asyncio.run(load_class(found.module, name)().run_once(None, "value"))
"""


def in_worker(catalog, code, **variables):
    """As `fresh`, with the catalogue installed. `run(name)` gives a block's value."""
    return fresh(_WORKER + textwrap.dedent(code), catalog=catalog, **variables)


def with_backend(code, **variables):
    """As `fresh`, with `backend.*` importable and no blocks."""
    return in_worker(Catalog([], [], [], {}), code, **variables)


def value_of(catalog, name):
    return in_worker(catalog, "result = run(name)", name=name)


def names(catalog):
    return [found.name for found in catalog.blocks]


def failures(catalog):
    """By file name, for folders in which each file has one failure at most."""
    by_file = {os.path.basename(item.path): item for item in catalog.failures}
    assert len(by_file) == len(catalog.failures), catalog.failures
    return by_file
