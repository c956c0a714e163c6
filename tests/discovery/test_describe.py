import copy
import os
import subprocess
import sys

import pytest

from blockhost.model.catalog import Cost, CredentialField
from blockhost.model.digest import schema_digest
from tests.discovery.harness import IMPORTS, block, find, names, value_of, write

RICH = """
from enum import Enum
from typing import Literal
from backend.data.model import ContributorDetails, CredentialsField, CredentialsMetaInput
from backend.sdk import Block, BlockCategory, BlockCost, BlockCostType, BlockSchemaInput
from backend.sdk import BlockType, ProviderName, SchemaField, cost

class Model(str, Enum):
    SMALL = "small-1"
    LARGE = "large-1"

class Text(str): ...

@cost(BlockCost(3, BlockCostType.SECOND, {"model": Model.LARGE}, 60))
class Rich(Block):
    exclusive = True

    class Input(BlockSchemaInput):
        model: Model = SchemaField(default=Model.SMALL)
        size: Literal[tuple({"s", "m", "l", "xl"})] = SchemaField()
        credentials: CredentialsMetaInput[
            Literal[ProviderName.OPENAI, "acme"], Literal["oauth2", "api_key"]
        ] = CredentialsField(
            {"read", "write", "admin"},
            discriminator="model",
            discriminator_mapping={Model.SMALL: "acme", Model.LARGE: ProviderName.OPENAI},
        )
        spare_credentials: CredentialsMetaInput = CredentialsField(default={})
        sheet: dict = SchemaField(json_schema_extra={"auto_credentials": {
            "provider": "google", "type": "oauth2", "scopes": list({"a", "b", "c"}),
            "kwarg_name": "drive",
        }})

    def __init__(self):
        super().__init__(
            id=Text("rich"), description="Does much", input_schema=self.Input,
            categories={BlockCategory.TEXT, BlockCategory.AI, BlockCategory.DATA},
            contributors=[ContributorDetails(name="Team")], block_type=BlockType.AI,
            disabled=True, static_output=True, is_sensitive_action=True,
        )

    async def run(self, input_data, **kwargs):
        yield "anything", 1
"""


def test_a_description_is_complete_and_plain(tmp_path):
    [rich] = find(write(tmp_path, {"rich.py": RICH})).blocks
    assert (type(rich.id), rich.id, rich.description) == (str, "rich", "Does much")
    assert (rich.module, rich.path) == ("backend.blocks.rich", str(tmp_path / "rich.py"))
    assert RICH.splitlines()[rich.line - 1] == "class Rich(Block):"
    assert (rich.categories, rich.block_type) == (["AI", "DATA", "TEXT"], "AI")
    assert rich.disabled and rich.static_output and rich.is_sensitive_action and rich.exclusive
    assert rich.contributors == ["Team"]
    assert rich.costs == [Cost(3, "SECOND", {"model": "large-1"}, 60)]
    assert rich.input_schema["additionalProperties"] is False
    assert rich.credential_fields == [
        CredentialField(
            "credentials",
            ["acme", "openai"],
            ["api_key", "oauth2"],
            ["admin", "read", "write"],
            required=True,
            discriminator="model",
            discriminator_mapping={"large-1": "openai", "small-1": "acme"},
            discriminator_default="small-1",
        ),
        CredentialField("spare_credentials", [], [], [], required=False),
        CredentialField(
            "drive", ["google"], ["oauth2"], ["a", "b", "c"], True, input_field="sheet"
        ),
    ]


def test_the_digest_is_the_same_under_any_hash_seed(tmp_path):
    write(tmp_path, {"rich.py": RICH})
    code = (
        "import sys; from blockhost.discovery.discover import discover\n"
        "[rich] = discover(sys.argv[1:]).blocks\n"
        "print(rich.schema_digest, *rich.input_schema['properties']['size']['enum'])"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code, tmp_path], env=os.environ | {"PYTHONHASHSEED": seed}
        ).split()
        for seed in ("1", "2")
    )
    assert first[1:] != second[1:]
    assert first[0] == second[0]


SCHEMA = {
    "properties": {
        "title": {"type": "string"},
        "pair": {"prefixItems": [{"type": "string"}, {"type": "integer"}]},
        "shape": {"anyOf": [{"enum": [{"title": "a"}]}, {"type": "null"}]},
    },
    "required": ["title", "pair"],
}


@pytest.mark.parametrize(
    ("same", "change"),
    [
        (True, lambda s: s.update(title="T", description="D")),
        (True, lambda s: s["properties"]["title"].update(default="x", advanced=True)),
        (True, lambda s: s["properties"]["shape"]["anyOf"][0].update(description="D")),
        (True, lambda s: s["properties"]["shape"]["anyOf"].reverse()),
        (True, lambda s: s["required"].reverse()),
        (False, lambda s: s["required"].pop()),
        (False, lambda s: s["properties"].pop("title")),
        (False, lambda s: s["properties"]["title"].update(maxLength=5)),
        (False, lambda s: s["properties"]["pair"]["prefixItems"].reverse()),
        (False, lambda s: s["properties"]["shape"]["anyOf"][0]["enum"][0].update(title="b")),
    ],
)
def test_the_digest_ignores_wording_only(same, change):
    changed = copy.deepcopy(SCHEMA)
    change(changed)
    assert (schema_digest(changed, {}) == schema_digest(SCHEMA, {})) is same
    assert (schema_digest({}, changed) == schema_digest({}, SCHEMA)) is same
    assert schema_digest(changed, {}) != schema_digest({}, changed)


def test_a_block_that_cannot_be_described_costs_only_itself(tmp_path):
    opaque = """
        class Opaque(BlockSchemaInput, arbitrary_types_allowed=True):
            lock: type(__import__("threading").Lock()) = SchemaField()
    """
    cases = {
        "Raises": (block("Raises", init="{}['key']"), "KeyError: 'key'"),
        "Crashes": (block("Crashes", init="__import__('os').abort()"), "SIGABRT"),
        "NoId": (block("NoId", init="return"), "has no id"),
        "Number": (block("Number", id=5), "write it as a string"),
        "NoRun": ("class NoRun(Block): ...\n", "does not define `run`"),
        "Labels": (block("Labels", arguments="categories={'TEXT'}"), "members of BlockCategory"),
        "Dict": (block("Dict", arguments="input_schema=dict"), "input_schema must be"),
        "Huge": (block("Huge", arguments="description='é' * (2 << 20)"), "limited to 4 MiB"),
        "Lock": (block("Lock", before=opaque, arguments="input_schema=Opaque"), "JsonSchema"),
    }
    text = IMPORTS + block("Good") + "".join(text for text, _ in cases.values())
    catalog = find(write(tmp_path, {"many.py": text}))
    assert [item.block for item in catalog.failures] == list(cases)
    for item in catalog.failures:
        assert cases[item.block][1] in item.message
        line = text.splitlines()[item.line - 1]
        assert line.startswith(f"class {item.block}(") or line.strip() in cases[item.block][0]
    assert (names(catalog), value_of(catalog, "Good")) == (["Good"], "ok")


def test_base_classes_are_neither_blocks_nor_failures(tmp_path):
    bases = """
        from abc import ABC, abstractmethod
        class Shared(Block):
            async def run(self, input_data, **kwargs):
                yield "value", self.id
        class Marked(Block, ABC): ...
        class Template(Block):
            @abstractmethod
            def step(self): ...
        class _Private(Block): ...
        def make(name):
            return type(name, (Shared,), {"__init__": lambda self: Block.__init__(self, id=name)})
    """
    users = """
        from .bases import make
        from .concrete import Concrete
        variable = alias = make("Made")
        class Middle(Concrete):
            def __init__(self, id="middle"):
                super().__init__()
                self.id = id
        class Deep(Middle):
            def __init__(self):
                super().__init__("deep")
    """
    write(tmp_path, {"bases.py": block("HelperBase") + block("_Hidden", before=bases)})
    catalog = find(write(tmp_path, {"concrete.py": block("Concrete"), "users.py": users}))
    assert (names(catalog), catalog.failures) == (
        ["Concrete", "Deep", "Made", "Middle", "_Hidden"],
        [],
    )
    assert value_of(catalog, "Made") == "Made"


def test_an_installed_block_is_served_only_when_exported(tmp_path):
    setup = f"import sys; sys.path.append({str(tmp_path / 'site')!r})\n"
    write(tmp_path / "site", {"acme.py": block("Wanted") + block("Other")})
    files = {"a.py": f"{setup}from acme import Other, Wanted\n__all__ = ['Wanted']"}
    catalog = find(write(tmp_path / "blocks", files))
    assert (names(catalog), value_of(catalog, "Wanted")) == (["Wanted"], "ok")


def test_a_duplicate_fails_each_claimant(tmp_path):
    files = {
        "a.py": block("A", id="same") + block("Fine"),
        "b.py": block("B", id="same"),
        "c.py": block("Twin", id="1"),
        "d.py": block("Twin", id="2"),
    }
    catalog = find(write(tmp_path, files))
    assert names(catalog) == ["Fine"]
    assert [(item.block, item.line, item.message.split(",")[0]) for item in catalog.failures] == [
        ("A", 3, f"duplicate id 'same': B in {tmp_path}/b.py"),
        ("B", 3, f"duplicate id 'same': A in {tmp_path}/a.py"),
        ("Twin", 3, f"duplicate name 'Twin': Twin in {tmp_path}/d.py"),
        ("Twin", 3, f"duplicate name 'Twin': Twin in {tmp_path}/c.py"),
    ]


def test_no_paths_means_the_starter_blocks():
    catalog = find()
    assert len(catalog.blocks) >= 10
    assert catalog.failures == []
