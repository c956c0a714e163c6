"""A secret from every source is spilt over every transport, and then looked for everywhere.

The block treats a decoy, which is an ordinary input, just as it treats its key. Finding the decoy
in a place shows that the search would have found a secret there.
"""

import contextlib
import hashlib
import json
from collections import defaultdict
from pathlib import Path

import grpc
import httpx
import pytest

from blockhost.model.secret_spellings import base64_cores
from blockhost.v1 import blockhost_pb2 as pb
from tests.http.kit import EVENTS, Web
from tests.sources.kit import WithToken, key_document
from tests.support.collector import Collector
from tests.support.hashicorp import HashiCorpVault
from tests.support.host import Host, Result, cli, frames_of, request
from tests.support.postgres import PASSWORD, Postgres, query
from tests.support.session import Session
from tests.vault.kit import Vault

BLOCKS = Path(__file__).parent / "blocks"
CONFIG = """
[callers.app]
token_file = "app.token"
manage_credentials = true

[credentials.variable]
provider = "acme"
type = "api_key"
api_key = { env = "ACME_KEY" }

[credentials.file]
provider = "acme"
type = "api_key"
api_key = { file = "acme.key" }
"""
STORE = """
[stores.corp]
kind = "hashicorp"
address = "{0.address}"
ca_file = "{0.ca_file}"
token_file = "vault.token"
cache_seconds = 300
"""
TOKEN = "the-token-of-the-caller"
ENDINGS = {
    "raise": "BLOCK_EXCEPTION",
    "error": "BLOCK_FAILED",
    "invalid": "INVALID_OUTPUT",
    "crash": "WORKER_LOST",
}
# A block's text never reaches these places, so the decoy cannot be in them.
WITHOUT_DECOY = {"refusals", "replies", "audit lines", "metrics", "vault file"}


def canary(name):
    """Returns a secret that needs escaping, and has only that part in common with another."""
    digits = hashlib.sha256(name.encode()).hexdigest()
    return f'k{digits[:15]}/ "+\\é&{digits[-15:]}k'


def traces_of(secret):
    """Returns texts of which any spelling of the secret, or of either end, has one."""
    ends = [secret[:10].encode(), secret[-10:].encode()]
    return ends + [core.encode() for end in ends for core in base64_cores(end)]


def bytes_below(folder):
    found = []
    for path in Path(folder).rglob("*"):
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):  # Its owner is running.
            found += [bytes(path), path.read_bytes() if path.is_file() else b""]
    return found


class Trial:
    """Has a host, and keeps all that comes out of it by the name of the place."""

    def __init__(self, folder, cleanup, state, store=""):
        self.seen, self.folder = defaultdict(list), folder
        self.secrets = {name: canary(name) for name in ("variable", "file", "inline", "vault")}
        self.vault = Vault(folder)
        self.vault.set("vault", canary("vault"))
        (folder / "blockhost.toml").write_text(CONFIG + store)
        (folder / "app.token").write_text(TOKEN)
        (folder / "acme.key").write_text(canary("file"))
        self.collector = cleanup.enter_context(contextlib.closing(Collector()))
        endpoint = f"http://127.0.0.1:{self.collector.ports['http/protobuf']}"
        host = Host(
            *(BLOCKS, *self.vault.flags, "--config", folder / "blockhost.toml", "--state", state),
            *("--scratch-dir", folder / "scratch", "--workers", 1, "--log-level", "debug"),
            *("--http-listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"),
            env={"ACME_KEY": canary("variable"), "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint},
        )
        self.host = cleanup.enter_context(host)
        self.stub = host.stub = WithToken(host.stub, TOKEN)
        self.web = cleanup.enter_context(Web(host, TOKEN))
        metadata = [("authorization", f"Bearer {TOKEN}")]
        self.session = cleanup.enter_context(Session(host.channel, metadata))

    def keep(self, place, *things):
        for thing in things:
            if isinstance(thing, httpx.Response):
                thing = f"{thing.headers.raw} {thing.text}"
            elif hasattr(thing, "SerializeToString"):
                thing = thing.SerializeToString()
            self.seen[place].append(thing if isinstance(thing, bytes) else str(thing).encode())

    def command(self, *args, **options):
        connect = ["--connect", self.host.address, "--token-file", self.folder / "app.token"]
        done = cli(*args, *connect, cwd=self.folder, **options)
        self.keep("command line", done.stdout, done.stderr)
        return done

    def put(self, id):
        self.secrets[id] = canary(id)
        fields = json.dumps({"api_key": canary(id)})
        put = pb.PutCredentialRequest(id=id, provider="acme", type="api_key", fields_json=fields)
        self.keep("replies", self.stub.PutCredential(put))

    def spill(self, source, endings=("raise",)):
        """Runs the block with one source's secret on every transport, with a key and without."""
        data = {"decoy": canary("decoy")}
        on_web = fields = {"credentials": {"credentials": source}}
        if source == "inline":
            document = key_document(canary(source))
            on_web = {"inline_credentials": {"credentials": document}}
            fields = {"inline_credentials": {"credentials": json.dumps(document)}}
        fields = {**fields, "log_level": "LOG_LEVEL_DEBUG"}

        def check(place, frames, ending="raise"):
            result = Result.of(frames)
            assert (result.code, len(result.outputs)) == (ENDINGS[ending], 2), result.error
            self.keep(place, *result.frames)

        for ending in endings:
            key = f"{source} {ending}"
            call = self.host.start(
                "Spill", data | {"ending": ending}, idempotency_key=key, **fields
            )
            check("Run", frames_of(call), ending)
            self.keep("Run", call.trailing_metadata())
            self.keep("GetRun", self.stub.GetRun(pb.GetRunRequest(idempotency_key=key)))
            attached = self.stub.AttachRun(pb.AttachRunRequest(idempotency_key=key))
            check("AttachRun", frames_of(attached), ending)
        check("Run", self.host.run("Spill", data, **fields).frames)
        check("Session", self.session.run(1, "Spill", data, **fields).frames)
        batch = pb.RunBatchRequest(run=request("Spill", **fields), inputs_json=[json.dumps(data)])
        self.keep("RunBatch", *self.stub.RunBatch(batch))
        self.keep("HTTP", self.web.run("Spill", data, idempotency_key=source, **on_web))
        self.keep("HTTP events", self.web.run("Spill", data, EVENTS, log_level="debug", **on_web))
        self.keep("HTTP GetRun", self.web.get(f"/v1/runs/{source}"))

    def provoke_refusals(self):
        secret = self.secrets["refused"] = canary("refused")
        good = json.dumps({"api_key": secret})
        wrong = [{"api_key": [secret]}, {"apikey": secret}, {"api_key": "k", "expires_at": secret}]
        puts = [("new", text) for text in (good[:-1], secret, *map(json.dumps, wrong))]
        for id, text in [*puts, ("file", good), ("", good)]:
            put = pb.PutCredentialRequest(id=id, provider="acme", type="api_key", fields_json=text)
            with pytest.raises(grpc.RpcError) as caught:
                self.stub.PutCredential(put)
            self.keep("refusals", caught.value.details(), caught.value.trailing_metadata())
        for document in [secret, [secret], *({**key_document(""), **each} for each in wrong)]:
            given = {"inline_credentials": {"credentials": json.dumps(document)}}
            answer = self.web.run("Spill", inline_credentials={"credentials": document})
            results = [self.host.run("Spill", **given), self.session.run(1, "Spill", **given)]
            assert answer.is_client_error and {r.code for r in results} == {"INVALID_INPUT"}
            self.keep("refusals", answer, *(result.error for result in results))
        for answer in (
            self.web.run_text("Spill", f'{{"inline_credentials": {{"credentials": {good}'),
            self.web.run("Spill", inline_credentials=secret),
            self.web.run("Spill", headers={"Authorization": f"Bearer {secret[:16]}"}),
        ):
            assert answer.is_client_error
            self.keep("refusals", answer)

    def finish(self):
        """Collects what the host has kept, and stops it so that it sends all that it holds."""
        self.keep("replies", self.stub.ListCredentials(pb.ListCredentialsRequest()))
        self.keep("replies", self.web.get("/v1/credentials"))
        metrics = httpx.get(f"http://{self.host.ready['admin']}/metrics", trust_env=False)
        assert 'block="Spill"' in metrics.text
        self.keep("metrics", metrics)
        self.keep("scratch folder", *bytes_below(self.folder / "scratch"))
        self.keep("vault file", self.vault.path.read_bytes())
        assert self.host.stop() == 0
        self.keep("traces", *self.collector.requests)
        for line in self.host.log_lines():
            self.keep("audit lines" if "event" in line else "log", line)

    def places_with(self, secret):
        traces = traces_of(secret)
        return {
            place
            for place, things in self.seen.items()
            if any(trace in thing for thing in things for trace in traces)
        }

    def assert_nothing_shows(self, **more):
        assert self.places_with(canary("decoy")) == self.seen.keys() - WITHOUT_DECOY
        secrets = {**self.secrets, "caller's token": TOKEN, **more}
        shown = {name: self.places_with(secret) for name, secret in secrets.items()}
        assert {name: places for name, places in shown.items() if places} == {}


@pytest.mark.slow
def test_no_secret_shows_with_the_embedded_stores(tmp_path):
    (folder := tmp_path / "state").mkdir()
    with contextlib.ExitStack() as cleanup:
        trial = Trial(tmp_path, cleanup, f"sqlite:{folder}/runs.db")
        trial.put("put")
        for source in ("variable", "file", "vault", "put"):
            trial.spill(source)
        trial.spill("inline", ENDINGS)
        trial.provoke_refusals()

        trial.secrets["typed"] = canary("typed")
        kind = ["--provider", "acme", "--type", "api_key"]
        assert not trial.command(
            "credentials", "put", "typed", *kind, input=canary("typed")
        ).returncode
        run = ["run", "Spill", json.dumps({"decoy": canary("decoy")}), "--verbose", "--no-save"]
        for done in (
            trial.command(*run, "--credential", "credentials=typed", "--json"),
            trial.command(
                *(*run, "--inline-credential", "credentials=env:INLINE"),
                env={"INLINE": json.dumps(key_document(canary("inline")))},
            ),
        ):
            assert "[REDACTED]" in done.stdout

        trial.keep("SQLite's log", (folder / "runs.db-wal").read_bytes())
        trial.finish()
    trial.keep("SQLite", *bytes_below(folder))
    trial.assert_nothing_shows()


@pytest.mark.toolchains
def test_no_secret_shows_with_the_shared_stores(tmp_path):
    (tmp_path / "server").mkdir()
    with contextlib.ExitStack() as cleanup:
        server = cleanup.enter_context(HashiCorpVault(tmp_path / "server"))
        postgres = cleanup.enter_context(Postgres())
        (tmp_path / "vault.token").write_text(server.root_token)
        url = postgres.url("postgres")
        trial = Trial(tmp_path, cleanup, url, STORE.format(server))
        for name in ("corp:read", "corp:malformed"):
            trial.secrets[name] = canary(name)
        server.put("read", key_document(canary("corp:read")))
        server.put("malformed", key_document("k", expires_at=canary("corp:malformed")))
        trial.put("corp:put")
        for source in ("corp:read", "corp:put", "variable", "file", "inline"):
            trial.spill(source)
        refused = trial.host.run("Spill", credentials={"credentials": "corp:malformed"})
        assert refused.code == "CREDENTIAL_REJECTED"
        trial.keep("refusals", refused.error)
        trial.finish()

        # The server compresses long values on disk, so the rows are read as well.
        tables = "SELECT relid::regclass::text FROM pg_stat_user_tables"
        for (table,) in query(url, tables):
            trial.keep("PostgreSQL's rows", *query(url, f"SELECT * FROM {table}"))
        query(url, "CHECKPOINT")
        [(data, oid)] = query(
            url,
            "SELECT current_setting('data_directory'), oid FROM pg_database WHERE datname = %s",
            "postgres",
        )
        trial.keep("PostgreSQL's files", *bytes_below(f"{data}/base/{oid}"))
        log = bytes_below(f"{data}/pg_wal")
        trial.keep("PostgreSQL's log", *(each.rstrip(b"\0") for each in log))
    trial.assert_nothing_shows(token=server.root_token, password=PASSWORD)
