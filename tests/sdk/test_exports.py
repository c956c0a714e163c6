import ast
import subprocess
import sys
from pathlib import Path

import pytest

import blockhost


def packages_after(statement):
    code = f"{statement}; import sys; print(*{{name.split('.')[0] for name in sys.modules}})"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_the_package_itself_loads_no_pydantic():
    loaded = packages_after("import blockhost")
    assert loaded.isdisjoint({"pydantic", "pydantic_core", "grpc"})


def test_a_plain_block_loads_no_heavy_library():
    loaded = packages_after("from blockhost import Block, ProviderBuilder, SchemaField")
    assert "pydantic" in loaded
    assert loaded.isdisjoint({"grpc", "aiohttp", "jinja2", "jsonschema_rs", "dotenv"})


def test_type_checkers_and_programs_see_the_same_names():
    tree = ast.parse(Path(blockhost.__file__).read_text())
    declared = {
        alias.name: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("blockhost")
        for alias in node.names
    }
    assert declared.keys() == set(blockhost.__all__) <= set(dir(blockhost))
    for name, module in declared.items():
        assert getattr(blockhost, name) is getattr(sys.modules[module], name)


def test_an_unknown_name_is_an_ordinary_error():
    with pytest.raises(AttributeError, match="Blok"):
        _ = blockhost.Blok
