"""What can be seen of the bindings without a compiler."""

import re
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import Field

from blockhost import File
from blockhost.contracts import export
from blockhost.contracts.bindings import go, typescript
from tests.contracts.contracts import command, contract, model, unruly_blocks


def in_go(*blocks, **options):
    return re.sub(r" +", " ", go.render(list(blocks), "blocks", **options)["blocks.gen.go"])


def in_typescript(*blocks):
    return typescript.render(list(blocks))["blocks.gen.ts"]


@pytest.mark.parametrize(
    ("field", "go_type", "typescript_type"),
    [
        (int, "int64", ": Integer"),
        (Annotated[int, Field(ge=0, le=9)], "int64", ": number"),
        (Annotated[int, Field(ge=0, le=2**64)], "*big.Int", ": Integer"),
        ((bool, True), "*bool", "?: boolean | undefined"),
        (float | None, "*float64", ": number | null"),
        (bytes, "[]byte", ": Uint8Array | Base64"),
        ((list[str], []), "[]string", "?: readonly string[] | undefined"),
        (dict[str, str | None], "map[string]*string", ": Record<string, string | null>"),
        (File, "blockhost.FileRef", ": FileRef"),
        ((File | None, None), "blockhost.FileRef", "?: FileRef | null | undefined"),
        (
            dict[str, list[File]],
            "map[string][]blockhost.FileRef",
            ": Record<string, readonly FileRef[]>",
        ),
        (Literal["a b"], "TestX", ': "a b"'),
        (list[int | str], "[]TestXItem", ": readonly (Integer | string)[]"),
    ],
)
def test_the_type_of_an_input(field, go_type, typescript_type):
    block = contract({"x": field})
    assert f"\tX {go_type} `json:" in in_go(block)
    assert f"  x{typescript_type};\n" in in_typescript(block)


def test_a_model_called_file_ref_gives_up_its_name_only_beside_a_file():
    namesake = model("FileRef", path=str)
    assert "interface FileRef {" in in_typescript(contract({"x": namesake}))
    assert "interface TestFileRef {" in in_typescript(contract({"x": namesake, "y": File}))


def test_big_integers_can_be_asked_for():
    assert "\tX *big.Int `" in in_go(contract({"x": int}), big_integers=True)


def test_blocks_share_a_model_or_an_enum_and_namesakes_stay_apart():
    point, colour = model("Point", x=int), Enum("Colour", {"RED": "red"})
    one = contract({"item": model("Item", a=int), "colour": colour}, {"p": point}, name="ABlock")
    other = contract({"item": model("Item", a=str), "p": point, "c": colour}, name="BBlock")
    for source in (in_go(one, other), in_typescript(one, other)):
        declared = re.findall(r"(?:type|interface) (\w*(?:Point|Item|Colour)\w*) ", source)
        assert sorted(declared) == ["AItem", "BItem", "Colour", "Point"]


def test_go_constants_are_named_after_their_values():
    source = in_go(contract({"x": Literal["very good", "<=", "!=", "", "v1.10", "v11.0", "GET"]}))
    labels = ["VeryGood", "LessThanEquals", "NotEquals", "Empty", "V1_10", "V11_0", "Get"]
    assert re.findall(r"\tTestX(\w+) TestX =", source) == labels


def test_descriptions_and_the_digest_are_there_and_a_secret_default_is_not():
    key = (str, Field("hunter22", description="A key.", json_schema_extra={"secret": True}))
    block = contract({"key": key}, description="Does a thing.")
    for source in (in_go(block), in_typescript(block)):
        assert all(text in source for text in ("A key.", "Does a thing.", block.schema_digest))
        assert "hunter22" not in source


def test_no_invisible_character_reaches_the_source():
    blocks = unruly_blocks(10)
    for source in (in_go(*blocks), in_typescript(*blocks)):
        assert re.sub(r"[\t\n]", "", source).isprintable()


@pytest.fixture
def generate(tmp_path):
    def run(*args, blocks=("ABlock", "BBlock")):
        catalogue = export.Export([contract(name=name) for name in blocks])
        (tmp_path / "blocks.json").write_text(export.dumps(catalogue))
        return command("generate", "--out", tmp_path / "my-API", tmp_path / "blocks.json", *args)

    return run


@pytest.mark.parametrize("language", ["--lang=go", "--lang=typescript"])
def test_generating_again_replaces_only_its_own_stale_files(generate, tmp_path, language):
    out = tmp_path / "my-API"
    assert generate(language, "--check")[0] == 1 and not out.exists()
    assert generate(language)[0] == 0
    (out / "mine.gen.go").write_text("package myapi\n")
    for path in out.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert generate(language, "--check")[0] == generate(language)[0] == 0
    assert generate(language, "--check", "--only=ABlock")[0] == 1
    assert {path: path.read_bytes() for path in out.iterdir()} == before

    assert generate(language, "--only=ABlock")[0] == 0
    [changed] = [path for path in before if path.read_bytes() != before[path]]
    assert "ABlock" in changed.read_text() and "BBlock" not in changed.read_text()


def test_a_file_of_the_users_is_never_replaced(generate, tmp_path):
    (tmp_path / "my-API").mkdir()
    (tmp_path / "my-API/values.gen.go").write_text("package mine\n")
    status, _, errors = generate("--lang=go")
    assert status == 2 and "values.gen.go was not generated by blockhost" in errors
    assert [path.read_text() for path in (tmp_path / "my-API").iterdir()] == ["package mine\n"]


def test_the_go_package_follows_the_flag_the_neighbours_or_the_folder(generate, tmp_path):
    def package(*args):
        assert generate("--lang=go", *args)[0] == 0
        return re.search(r"\npackage (\w+)", (tmp_path / "my-API/blocks.gen.go").read_text())[1]

    assert package() == "myapi"
    assert package("--package=chosen") == package() == "chosen"
    (tmp_path / "my-API/main.go").write_text("/*\npackage wrong\n*/\npackage main\n")
    assert package() == "main"


def test_wrong_usage_is_explained(generate):
    for args, words in [
        (["--lang=go", "--package=func"], "cannot name a Go package"),
        (["--lang=typescript", "--package=a"], "for Go only"),
        (["--lang=go", "--only=ABlok"], "did you mean ABlock?"),
    ]:
        status, _, errors = generate(*args)
        assert status == 2 and words in errors
    assert generate("--lang=go", blocks=())[0] == 1
