"""Collects the fixtures of blocks as pytest items, named `path/to/file.py::BlockName`."""

import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from blockhost._errors import UserError
from blockhost.engine.local import run_to_end
from blockhost.fixtures.running import run_fixture
from blockhost.model.catalog import LoadFailure
from blockhost.process.block_files import resolve_roots
from blockhost.sdk.block import Block
from blockhost.testing.loading import LoadError, examine, mount

# In a selection, this stands for all the blocks of a file.
_ALL = ""


class BlockFixtures:
    def __init__(self, paths: list[str], by_flag: bool) -> None:
        try:
            self._roots = resolve_roots(paths)
            sources, _ = mount(self._roots)
        except UserError as error:
            raise pytest.UsageError(f"blockhost: {error.message}; {error.hint}") from None
        self._files = {source.path for source in sources.values() if source.listed}
        self._by_flag = by_flag
        self._selection: dict[str, set[str]] | None = None

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "blockhost: the fixture of a block")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Works out which blocks the command line asks for."""
        config = session.config
        if config.args_source is not config.ArgsSource.ARGS:
            return
        selection: dict[str, set[str]] = {}
        for argument in list(config.args):
            name, _, block = argument.partition("::")
            path = os.path.abspath(config.invocation_params.dir / name)
            for file in self._files:
                if Path(file).is_relative_to(path):
                    selection.setdefault(file, set()).add(block)
            if path in self._files:
                config.args.remove(argument)  # Otherwise pytest would import it as a test module.
        self._selection = selection if selection or not self._by_flag else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        # The files are added to the session itself, since they need not lie below `testpaths`.
        report = (yield).get_result()
        if isinstance(collector, pytest.Session) and report.passed and self._selection != {}:
            report.result.extend(self._block_files(collector))

    def _block_files(self, session: pytest.Session) -> Iterator["BlockFile"]:
        sources, unreadable = mount(self._roots)
        classes, failures = examine(sources)
        failures += unreadable
        paths = self._selection or {*classes, *(failure.path for failure in failures)}
        for path in sorted(paths):
            nodeid = Path(os.path.relpath(path, session.config.rootpath)).as_posix()
            file = BlockFile.from_parent(session, path=Path(path), nodeid=nodeid)
            file.classes = classes.get(path, {})
            file.failures = [failure for failure in failures if failure.path == path]
            file.wanted = self._selection[path] if self._selection else {_ALL}
            yield file


class BlockFile(pytest.File):
    classes: dict[str, type[Block]]
    failures: list[LoadFailure]
    wanted: set[str]

    def collect(self) -> Iterator[pytest.Item]:
        # A load failure becomes a failing test, because a collection error would stop all tests.
        items: list[pytest.Item] = [
            *(FixtureItem.from_parent(self, name=name, kind=c) for name, c in self.classes.items()),
            *(NotLoaded.from_parent(self, name=f.block or "load", why=f) for f in self.failures),
        ]
        if unknown := self.wanted - {_ALL, *(item.name for item in items)}:
            raise self.CollectError(f"{self.path} has no block {min(unknown)}")
        return (item for item in items if self.wanted & {_ALL, item.name})


class _BlockItem(pytest.Item):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.add_marker("blockhost")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception):
            return excinfo.value.msg
        return super().repr_failure(excinfo, style)


class FixtureItem(_BlockItem):
    def __init__(self, *, kind: type[Block], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._class = kind

    def runtest(self) -> None:
        verdict = run_to_end(run_fixture(self._class()))
        if verdict.status == "skipped":
            pytest.skip(f"{self.name} has {verdict.message}")
        if verdict.status == "failed":
            pytest.fail(verdict.message)
        if verdict.message:
            self.warn(pytest.PytestWarning(verdict.message))


class NotLoaded(_BlockItem):
    def __init__(self, *, why: LoadFailure, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._why = why

    def runtest(self) -> None:
        pytest.fail(str(LoadError([self._why])))
