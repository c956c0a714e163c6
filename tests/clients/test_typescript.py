"""The TypeScript client as a user gets it: packed, and installed into a project elsewhere."""

import shutil

import pytest

from tests.clients.drivers import BUILT, CLIENTS
from tests.clients.newcomer import (
    assert_example_output,
    fresh_copy,
    prepare_file_example,
    readme_code,
    shell,
)

pytestmark = BUILT


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return fresh_copy("typescript", tmp_path_factory.mktemp("clone"))


@pytest.fixture(scope="module")
def project(sources, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text('{"type": "module"}')
    shell(readme_code("typescript", "sh"), folder, CLONE=sources.parents[1])
    return folder


def node(project, source, **variables):
    (project / "script.mjs").write_text(source)
    return shell("node --throw-deprecation script.mjs", project, **variables)


def test_the_readme_streams_a_result(project):
    lines = node(project, readme_code("typescript", "js"))
    assert lines == ["item a", "index 0", "item b", "index 1"]


def test_the_readme_sends_and_reads_a_file(project):
    lines = prepare_file_example(project)
    assert node(project, readme_code("typescript", "js", 1)) == lines


def test_the_readme_repeats_and_attaches_to_a_keyed_run(project):
    assert node(project, readme_code("typescript", "js", 2)) == ["true", "b", "1", "DONE"]


def test_the_example_runs(project, sources):
    assert_example_output(node(project, (sources / "example/main.mjs").read_text()))


def test_the_example_and_the_declarations_pass_a_users_strict_compiler(project, sources):
    shutil.copy(sources / "example/main.mjs", project / "main.ts")
    tsc = '"$TSC" --strict --noEmit --module nodenext --target es2022 main.ts'
    assert shell(tsc, project, TSC=sources / "node_modules/.bin/tsc") == []


def test_the_committed_stubs_are_current(sources):
    shell("make proto", sources)
    stubs = "src/gen/blockhost/v1/blockhost_pb.ts"
    assert (sources / stubs).read_text() == (CLIENTS / "typescript" / stubs).read_text()


def test_a_program_ends_though_it_closes_nothing_and_has_a_proxy_set(project):
    source = """
        import { Client, startHost } from "blockhost-client";
        const host = await startHost(["--listen", "127.0.0.1:0", "--listen", "unix:a b.sock"]);
        for (const address of [host.address, "unix:a b.sock"]) {
          console.log((await new Client(address).getBlock("TemplateBlock")).name);
        }
        const client = new Client(host.address, { multiplex: true });
        console.log(...(await client.run("StepThroughListBlock", { items: ["a"] })).pins.item);
    """
    proxy = {"grpc_proxy": "http://127.0.0.1:1", "no_grpc_proxy": "example.invalid"}
    assert node(project, source, **proxy) == ["TemplateBlock", "TemplateBlock", "a"]


def test_the_certificate_must_have_the_server_name(project, stage):
    source = """
        import { readFileSync } from "node:fs";
        import { Client } from "blockhost-client";
        const { ADDRESS, CA, TOKEN } = process.env;
        for (const serverName of [undefined, "localhost", "other.invalid", "127.0.0.2"]) {
          const tls = { ca: readFileSync(CA), serverName };
          const client = new Client(ADDRESS, { token: TOKEN, tls });
          console.log(await client.listBlocks().then(() => "OK", (error) => error.status));
        }
    """
    ca, token = stage.names["shared"] / "ca.pem", f"\ufeff{stage.token}\r\n"
    lines = node(project, source, ADDRESS=stage.host("tls").address, CA=ca, TOKEN=token)
    assert lines == ["OK", "OK", "UNAVAILABLE", "UNAVAILABLE"]
