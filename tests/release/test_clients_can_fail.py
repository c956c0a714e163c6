"""Each check of the proto and the clients names the breaks in a copy, and ignores its additions."""

import shutil

from tests.clients.drivers import BUILT, CLIENTS
from tests.clients.newcomer import fresh_copy
from tests.release import go_api, java_api, typescript_api
from tests.release.copies import append, replace
from tests.release.facts import SAMPLES
from tests.release.tools import TOOLS, complaints, install

pytestmark = BUILT

SAMPLE = SAMPLES / "0.1.0"


def test_a_changed_proto(tmp_path):
    install("buf")
    shutil.copytree(CLIENTS.parent / "proto", tmp_path / "proto")
    (tmp_path / "clients").mkdir()
    shutil.copy(CLIENTS / "Makefile", tmp_path / "clients")
    lint = ["make", "-sC", tmp_path / "clients", "--old-file=buf", f"TOOLS={TOOLS}", "lint-proto"]
    replace(tmp_path, "proto/**/*.proto", {"message Cost {": "message Cost { bool added = 99;"})
    assert complaints(*lint) == []
    changes = {"int64 divisor = 4;": "", "string exception_type =": "bytes exception_type ="}
    replace(tmp_path, "proto/**/*.proto", changes)
    report = "\n".join(complaints(*lint))
    assert '"divisor" on message "Cost" was deleted' in report
    assert '"exception_type" on message "ErrorFrame" changed type' in report


def test_a_changed_go_client(tmp_path):
    client = fresh_copy("go", tmp_path)
    (client / "added.go").write_text("package blockhost\nfunc Added() {}\n")
    changes = {
        r"\bCodeTimeout\b": "CodeTooSlow",
        r"\bOnLog\b": "OnLine",
        r"func WithRetries\(": "func WithRetries(_ bool, ",
        "type BlockServiceClient interface {": r"\g<0> Added();",
    }
    replace(client, "**/*.go", changes)
    append(client / "blockhostv1/blockhost_grpc.pb.go", "func (*blockServiceClient) Added() {}\n")
    shutil.rmtree(client / "internal/driver")
    assert sorted(go_api.breaks(tmp_path)) == [
        "CodeTimeout: removed",
        "Request.OnLog: removed",
        "WithRetries: changed from func(int) Option to func(bool, int) Option",
    ]
    assert "OnLog" in "\n".join(go_api.binding_breaks(SAMPLE, tmp_path))


def test_a_changed_java_client(tmp_path):
    client = fresh_copy("java", tmp_path)
    additions = {
        "public final class RunOptions {": r"\g<0> public void added() {}",
        r"\bWORKER_LOST,": r"\g<0> ADDED,",
    }
    replace(client, "src/main/**/*.java", additions)
    assert java_api.breaks(tmp_path) == []
    replace(client, "src/main/**/*.java", {r"public (?=Builder validateOnly\()": ""})
    assert "validateOnly(boolean)" in "\n".join(java_api.breaks(tmp_path))


def test_a_changed_typescript_client(tmp_path):
    client = fresh_copy("typescript", tmp_path)
    changes = {
        r"\bonHeartbeat\b": "onBeat",
        r"\bstringifyJson\b": "toJson",
        r"\bBatchOptions\b": "ManyOptions",
        r"(?<=function parseJson\()text: string": "text: `{${string}`",
        r"readonly pid: number;": "readonly pid: number | undefined;",
        r"export (?=class RawJson)": "export abstract ",
        r"interface TlsOptions {": r"\g<0> needed: string; added?: string;",
        r"interface RunInfo {": r"\g<0> added: string;",
        r"export type ErrorCode =": r'\g<0> | "ADDED"',
        r"export class Client {": r"\g<0> added(): void {}",
    }
    replace(client, "src/**/*.ts", changes)
    # Only the declarations matter here, so the bodies need not fit them.
    replace(client, "tsconfig.json", {'"strict": true': r'\g<0>, "noCheck": true'})
    assert sorted(typescript_api.breaks(tmp_path)) == [
        "BatchOptions was removed",
        "BatchOptions.onHeartbeat was removed",
        "Host.pid may now be undefined",
        "RawJson is now abstract",
        "RunOptions.onHeartbeat was removed",
        "TlsOptions.needed is now required",
        "parseJson(text) no longer includes string",
        "stringifyJson was removed",
    ]
    report = "\n".join(typescript_api.binding_breaks(SAMPLE, tmp_path))
    assert "has no exported member" in report and "BatchOptions" in report
