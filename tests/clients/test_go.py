"""The Go client and plain Go stubs, used from projects outside the checkout."""

import hmac
import os
import shutil

import pytest

from blockhost.client import Client, start_host
from tests.clients.drivers import BUILT, CLIENTS, make
from tests.clients.newcomer import prepare_file_example
from tests.clients.stage import write_vault
from tests.support.pages import DOCUMENTED_ADDRESS, TABLE_EXAMPLE_OUTPUT, fenced, run_script

pytestmark = BUILT

GO = CLIENTS / "go"
TOOLS = CLIENTS / ".tools"


def shell(script, folder, status=0):
    tools, env = [TOOLS, TOOLS / "node_modules/.bin"], os.environ | {"CLONE": str(CLIENTS.parent)}
    return run_script(script, folder, tools=tools, env=env, status=status)


def test_the_readme_and_the_example_work_in_a_new_module(tmp_path):
    readme = GO / "README.md"
    shell("go mod init trial\n" + fenced(readme, "sh")[0], tmp_path)
    program, *snippets = fenced(readme, "go")
    program = program.replace('"fmt"', '"errors"\n"fmt"\n"io"\n"os"').removesuffix("}\n")
    program += "".join(f"{{\n{snippet}}}\n" for snippet in snippets) + "}\n"
    prepare_file_example(tmp_path)
    with start_host(CLIENTS.parent / "blocks", tmp_path / "upper.py", "--workers=1") as host:
        (tmp_path / "main.go").write_text(program.replace(DOCUMENTED_ADDRESS, host.address))
        assert shell("go run .", tmp_path).stdout == "".join(fenced(readme, "text"))

    shutil.copy(GO / "example/main.go", tmp_path)
    assert shell("go run .", tmp_path).stdout == TABLE_EXAMPLE_OUTPUT


def test_plain_stubs_list_the_blocks_and_sign_with_a_vault_key(tmp_path):
    assert make(CLIENTS, "buf", "go-plugins") is None
    page = CLIENTS.parent / "docs/clients.md"
    (tmp_path / "buf.gen.yaml").write_text(fenced(page, "yaml")[0])
    shell(fenced(page, "sh")[0], tmp_path)
    program = (GO / "example/plain/main.go").read_text()
    program = program.replace("blockhost/blockhostv1", "trial/gen/blockhost/v1")
    (tmp_path / "main.go").write_text(program)
    # Only for the versions of gRPC and protobuf: the module holds nothing of the Go client.
    shell('cp "$CLONE"/clients/go/go.* . && go mod edit -module trial && go build', tmp_path)

    key = "a key that only the vault knows"
    entry = {"provider": "hmac", "type": "api_key", "fields": {"api_key": key}}
    flags = write_vault(tmp_path, {"signing": entry})
    with start_host("--workers=1", *flags) as host, Client(host.address) as client:
        lines = shell(f"./trial {host.address} signing größe", tmp_path).stdout.splitlines()
        failure = shell(f"./trial {host.address} nobody größe", tmp_path, status=1).stderr
        names = [block.name for block in client.list_blocks().blocks]

    signature = hmac.new(key.encode(), "größe".encode(), "sha256").hexdigest()
    assert lines == [*(f"block {name}" for name in names), f'signature "{signature}"']
    assert "ERROR_CODE_CREDENTIAL_NOT_FOUND" in failure


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("bool approved = 6;", "bool approved = 60;", "approved"),
        ("bool approved = 6;", "bool approved = 6; bool Loud = 60;", "lower_snake_case"),
    ],
)
def test_lint_catches_a_bad_change_to_the_proto(tmp_path, old, new, complaint):
    assert make(CLIENTS, "buf") is None
    shutil.copytree(CLIENTS.parent / "proto", tmp_path / "proto")
    proto = tmp_path / "proto/blockhost/v1/blockhost.proto"
    proto.write_text(proto.read_text().replace(old, new))
    (tmp_path / "clients").mkdir()
    lint = 'make -C clients -f "$CLONE/clients/Makefile" -o buf BUF=buf lint-proto'
    assert complaint in shell(lint, tmp_path, status=2).stdout
