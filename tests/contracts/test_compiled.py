"""The bindings under the real compilers, and against a real host."""

import re
import shutil
from pathlib import Path

import pytest

from blockhost.contracts.bindings import go, typescript
from tests.clients.drivers import BUILT, CLIENTS, make
from tests.clients.newcomer import shell
from tests.contracts.contracts import AWKWARD, PAGE, command, contract, unruly_blocks
from tests.support.pages import DOCUMENTED_ADDRESS, fenced

pytestmark = BUILT

CALLERS = Path(__file__).parent / "callers"
STALE = [contract({"exponent": int}, {"power": int}, name="PowerBlock")]

WRONG_GO = {
    '_ = PowerInput{Exponent: "2"}': "cannot use",
    "_ = PowerInput{Exponents: 2}": "unknown field",
    "_ = MirrorInput{Func: ValuesFuncC}": "cannot use",
    "_, _ = RunPower(nil, nil, MirrorInput{})": "cannot use",
    "var _ []string = PowerResult{}.Power": "cannot use",
    '_ = JoinFilesInput{First: string("report.pdf")}': "cannot use",
    "_ = PowerEvent(nil).(MirrorPetEvent)": "impossible type assertion",
}
WRONG_TYPESCRIPT = {
    'blocks.runPower(client, { exponent: "2" });': "not assignable",
    "blocks.runPower(client, { exponent: 2, base: 3 });": "known properties",
    "blocks.runKeyLength(client, {});": "not assignable",
    "blocks.runKeyLength(client, {}, { approved: true });": "No overload",
    "blocks.runFree(client, { any: 1 });": "not assignable",
    'blocks.runMirror(client, { type: "", tags: [], func: "a" });': "not assignable",
    'blocks.runJoinFiles(client, { first: "report.pdf" });': "not assignable",
    "(await blocks.runPower(client, { exponent: 2 })).pins.powers;": "does not exist",
    "(await blocks.runPower(client, { exponent: 2 })).pins.power?.[0]?.length;": "does not exist",
}
PAID_BLOCK = """
from datetime import datetime
from decimal import Decimal
from pydantic import BaseModel
from blockhost import Block, BlockSchemaOutput

class Payment(BaseModel):
    amount: Decimal
    at: datetime

class PaidBlock(Block):
    class Output(BlockSchemaOutput):
        payment: Payment

    def __init__(self):
        super().__init__(id="paid", output_schema=self.Output)

    async def run(self, input_data, **kwargs):
        yield "payment", {}
"""


def write(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def generate(language, folder, *args):
    status, _, errors = command("generate", "--lang", language, "--out", folder, AWKWARD, *args)
    assert status == 0, errors


def assert_each_fails(wrong, complaints, pattern):
    """The mistakes stand one a line, from the second line on."""
    found = {int(line): text for line, text in re.findall(pattern, "\n".join(complaints))}
    assert sorted(found) == list(range(2, len(wrong) + 2)), complaints
    for line, words in enumerate(wrong.values(), 2):
        assert words in found[line]


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    install = fenced(CLIENTS / "go/README.md", "sh")[0]
    shell("go mod init trial\n" + install + fenced(PAGE, "sh")[0], folder, CLONE=CLIENTS.parent)
    generate("go", folder / "awkward")
    generate("go", folder / "wide", "--big-integers", "--only=PowerBlock")
    write(folder / "stale", go.render(STALE, "stale"))
    write(folder / "unruly", go.render(unruly_blocks(40), "unruly"))
    return folder


def test_go_is_formatted_and_passes_vet(module):
    folders = "./blocks ./awkward ./wide ./stale ./unruly"
    assert shell(f"gofmt -d {folders} || true; go vet {folders}", module) == []


def test_go_calls_a_host(module, host):
    write(module / "caller", {"caller_test.go": (CALLERS / "caller_test.go").read_text("utf-8")})
    [verdict] = shell("go test -count=1 -vet=off ./caller", module, ADDRESS=host.address)
    assert verdict.startswith("ok")


def test_go_keeps_the_digits_of_a_decimal_and_reads_a_time_with_no_offset(module, tmp_path):
    (tmp_path / "paid.py").write_text(PAID_BLOCK)
    status, _, errors = command("generate", "--lang", "go", "--out", module / "paid", tmp_path)
    assert status == 0, errors
    (module / "paid/paid_test.go").write_text((CALLERS / "paid_test.go").read_text("utf-8"))
    [verdict] = shell("go test -count=1 ./paid", module)
    assert verdict.startswith("ok")


def test_the_go_example_runs(module, host):
    program = fenced(PAGE, "go")[0].replace(DOCUMENTED_ADDRESS, host.address)
    write(module / "example", {"main.go": program})
    assert shell("go run ./example", module) == fenced(PAGE, "text")[0].splitlines()


def test_a_wrong_type_or_field_does_not_compile_in_go(module):
    lines = ['package wrong; import . "trial/awkward"; func _() {', *WRONG_GO, "}"]
    write(module / "wrong", {"wrong.go": "\n".join(lines)})
    assert_each_fails(WRONG_GO, shell("! go build ./wrong 2>&1", module), r"wrong.go:(\d+):(.*)")


@pytest.fixture(scope="module")
def project(tmp_path_factory, host):
    """A compiled project, and the compiler's complaints."""
    client, folder = CLIENTS / "typescript", tmp_path_factory.mktemp("typescript")
    assert make(client, "build") is None
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "node_modules").mkdir()
    (folder / "node_modules/blockhost-client").symlink_to(client)
    (folder / "node_modules/@types").symlink_to(client / "node_modules/@types")
    shell(fenced(PAGE, "sh")[1], folder)
    generate("typescript", folder / "awkward")
    write(folder / "stale", typescript.render(STALE))
    write(folder / "unruly", typescript.render(unruly_blocks(40)))
    write(folder / "bare", typescript.render([contract({"constructor": (str, "")})]))
    shutil.copy(CALLERS / "caller.ts", folder)
    example = fenced(PAGE, "ts")[0].replace(DOCUMENTED_ADDRESS, host.address)
    (folder / "example.ts").write_text(example)
    start = 'import * as blocks from "./awkward/blocks.gen.js"; declare const client: never;'
    (folder / "wrong.ts").write_text("\n".join([start, *WRONG_TYPESCRIPT]))
    flags = (
        "--strict --exactOptionalPropertyTypes --noUncheckedIndexedAccess --noUnusedLocals"
        " --verbatimModuleSyntax --skipLibCheck --module nodenext --target es2022"
    )
    compiler = client / "node_modules/.bin/tsc"
    return folder, shell(f'"$TSC" {flags} *.ts */*.gen.ts || true', folder, TSC=compiler)


def test_typescript_passes_the_strict_compiler(project):
    assert [line for line in project[1] if not line.startswith(("wrong.ts", " "))] == []


def test_a_wrong_type_or_field_does_not_compile_in_typescript(project):
    assert_each_fails(WRONG_TYPESCRIPT, project[1], r"wrong.ts\((\d+),(.*)")


def test_typescript_calls_a_host(project, host):
    assert shell("node caller.js", project[0], ADDRESS=host.address) == ["all passed"]


def test_the_typescript_example_runs(project):
    assert shell("node example.js", project[0]) == fenced(PAGE, "text")[0].splitlines()
