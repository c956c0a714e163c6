"""The pytest plugin's options. Every pytest run loads this, so it imports the rest on demand."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("blockhost").addoption(
        "--blockhost",
        action="append",
        default=[],
        metavar="PATH",
        help="run the fixtures of the blocks in PATH, and make it importable as backend.blocks",
    )
    parser.addini("blockhost_paths", "as --blockhost, in every run", type="paths", default=[])


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # This hook is early enough that a conftest.py can import blocks too.
    config, flags = early_config, early_config.known_args_namespace.blockhost
    paths = [str(config.invocation_params.dir / path) for path in flags]
    if paths := paths or [str(path) for path in config.getini("blockhost_paths")]:
        from blockhost.testing.collecting import BlockFixtures

        config.pluginmanager.register(BlockFixtures(paths, by_flag=bool(flags)))
