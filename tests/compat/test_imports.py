import pytest

from blockhost.compat.table import MODULES, STAND_INS
from tests.discovery.harness import block, failures, find, fresh, value_of, with_backend, write


def test_every_form_of_import_gives_the_same_objects():
    code = """
        import backend.util.json
        import backend.util.request as request
        from backend.util import json, text
        from backend.sdk import *
        import blockhost, backend.blocks._base as base
        result = [
            json is backend.util.json is sys.modules["backend.util.json"],
            request.Requests is Requests is blockhost.Requests,
            text.TextFormatter is TextFormatter,
            base.Block is Block is blockhost.Block,
            backend.data.model.SchemaField is blockhost.SchemaField,
            backend.data.model.CredentialsMetaInput is blockhost.CredentialsMetaInput,
            CredentialsMetaInput.allowed_cred_types() == ("api_key", "oauth2", "user_password"),
            "dumps" in dir(json),
            not {"aiohttp", "jinja2", "tiktoken", "grpc"} & set(sys.modules),
        ]
    """
    assert with_backend(code) == [True] * 9


def test_the_table_points_at_no_package_that_imports_compat():
    """The table names its targets in strings, which the import contracts cannot see."""
    targets = [target for names in (MODULES | STAND_INS).values() for target in names.values()]
    ours = {target.split(".")[1] for target in targets if target.startswith("blockhost.")}
    assert ours == {"compat", "fixtures", "sdk"}


def test_a_name_can_be_patched_before_and_after_its_first_use():
    code = """
        from unittest import mock
        result = []
        for _ in range(2):
            with mock.patch("backend.util.json.dumps", return_value="patched"):
                from backend.util import json
                result.append(json.dumps(1))
            result.append(json.dumps(1))
    """
    assert with_backend(code) == ["patched", "1"] * 2


def test_a_missing_name_is_explained(tmp_path):
    cases = {
        "from backend.data.model import User": "backend.data.model.User needs the AutoGPT platform",
        "from backend.util import cache": "backend.util.cache needs the AutoGPT platform",
        "import backend.executor.manager": "backend.executor needs the AutoGPT platform",
        "from prisma import Json": "prisma.Json needs the AutoGPT platform",
        "from backend.sdk import SchemaFeild": "Did you mean backend.sdk.SchemaField?",
        "from backend.util.requests import X": "Did you mean backend.util.request?",
        "from backend.sdk import MockObject": "import backend.util.mock.MockObject",
        "from backend.util.request import requests": "use `await Requests().get(url)`",
        "from backend.blocks.vendor.api import X": f"Give the folder {tmp_path} as the path",
    }
    files = {f"{number}.py": line for number, line in enumerate(cases)}
    found = failures(find(write(tmp_path / "vendor", files)))
    for number, expected in enumerate(cases.values()):
        assert expected in found[f"{number}.py"].message


def test_an_import_inside_run_is_explained_too():
    with pytest.raises(AssertionError, match=r"backend\.data\.db needs the AutoGPT platform"):
        with_backend("import backend.data.db")


OWN = {
    "backend/db.py": "ROWS = 3",
    "backend/util.py": "def helper(): return 'mine'",
    "backend/data/model.py": "class User: ...\nContributorDetails = 'mine'",
}
USES_OWN = """
    import backend.util.json
    from backend.data.model import ContributorDetails, User
    from backend.db import ROWS
    from backend.util import helper, text
"""
VALUE = "[ROWS, helper(), ContributorDetails, backend.util.json.dumps([])]"


@pytest.mark.parametrize("init", [{"backend/__init__.py": "from . import db"}, {}])
@pytest.mark.parametrize("first", ["", "import backend.util, backend.data.model"])
def test_an_own_backend_on_the_import_path_keeps_working(tmp_path, init, first):
    write(tmp_path, OWN | init | {"blocks/a.py": block("A", before=USES_OWN, value=VALUE)})
    code = f"""
        import asyncio, sys
        sys.path.insert(0, root)
        {first}
        from blockhost.discovery import discover as discovery
        from blockhost.discovery import importer
        catalog = discovery.discover([root + "/blocks"])
        assert not catalog.failures, catalog.failures
        importer.install(catalog.roots, catalog.sources)
        result = asyncio.run(importer.load_class("backend.blocks.a", "A")().run_once(None, "value"))
    """
    assert fresh(code, root=str(tmp_path)) == [3, "mine", "mine", "[]"]


def test_an_own_backend_around_the_blocks_needs_no_import_path(tmp_path):
    files = {"a.py": block("A", before=USES_OWN, value=VALUE), "b.py": "import backend.nothing"}
    catalog = find(write(write(tmp_path, OWN) / "backend/blocks", files))
    assert value_of(catalog, "A") == [3, "mine", "mine", "[]"]
    assert "neither does your own backend package" in failures(catalog)["b.py"].message


@pytest.mark.parametrize(
    ("files", "is_real"),
    [({"prisma/types.py": "Serializable = 'real'"}, True), ({}, False)],
)
def test_an_installed_prisma_wins_once_it_has_generated_its_types(tmp_path, files, is_real):
    code = """
        sys.path.insert(0, site)
        from prisma.types import Serializable
        result = Serializable == "real"
    """
    files = {"prisma/__init__.py": "", **files}
    assert with_backend(code, site=str(write(tmp_path, files))) is is_real


def test_nothing_is_answered_before_discovery_installs_it():
    code = "import importlib.util, blockhost; result = importlib.util.find_spec('backend')"
    assert fresh(code) is None
