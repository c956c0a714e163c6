"""Uses blockhost as a script would, and notes the shape of its JSON and the series of its metrics.

The tour also depends on each variable that belongs to no flag, so it fails if one is ignored.
"""

import json
import sys
import tempfile
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.release import http_routes
from tests.release.copies import append
from tests.release.facts import BLOCKS, removals, using
from tests.support.host import Host, cli

# What lies below these keys is a block's own data, not blockhost's format.
OPAQUE = {"discriminator_mapping", "filter", "input_schema", "output_schema", "value"}
JSON_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
}
# These commands print one JSON value on each line.
LINES = ("run ", "runs attach ")
# A metric with a label has no series until something has that label.
RESOURCE = "\nfrom blockhost import resource\n@resource(eager=True)\ndef model(): return 1\n"
LIMITS = "[limits.ShipBlock]\nconcurrency = 4\n"
OAUTH2 = {"access_token": "a made-up token", "access_token_expires_at": 1, "scopes": ["read"]}


def shape(value, path):
    """Yields the path and the type of everything inside a JSON value."""
    yield path, JSON_TYPES[type(value)]
    if isinstance(value, list):
        for item in value:
            yield from shape(item, f"{path}[]")
    elif isinstance(value, dict) and path.rpartition(".")[2] not in OPAQUE:
        for key, item in value.items():
            yield from shape(item, f"{path.removesuffix('.')}.{key}")


class Tour:
    """After `take`, `json` and `metrics` hold the facts."""

    def __init__(self, tree, folder):
        self.folder, self.env = folder, using(tree)
        self.types, self.metrics = {}, {}

    @classmethod
    def take(cls, tree):
        with tempfile.TemporaryDirectory() as folder:
            tour = cls(tree, Path(folder))
            tour.keep_a_vault()
            tour.write_blocks()
            tour.call_a_host()
        return tour

    @property
    def json(self):
        return {path: " ".join(sorted(types)) for path, types in sorted(self.types.items())}

    def note(self, name, value):
        for path, kind in shape(value, f"{name} ."):
            self.types.setdefault(path, set()).add(kind)

    def run(self, command, *args, status=0, env=None, input=""):
        """Runs a command, notes the shape of what it printed, and returns its last JSON value."""
        variables = self.env | (env or {})
        done = cli(*command.split(), *args, env=variables, cwd=self.folder, input=input)
        assert done.returncode == status and done.stdout, (
            f"`blockhost {command}` with {sorted(variables)} should print JSON and exit with "
            f"{status}, but exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
        texts = done.stdout.splitlines() if command.startswith(LINES) else [done.stdout]
        for value in map(json.loads, texts):
            frame = f" ({value.get('type')})" if command == "run --json" else ""
            self.note(f"blockhost {command}{frame}", value)
        return value

    def keep_a_vault(self):
        self.env["BLOCKHOST_VAULT"] = "secrets.vault"
        self.run("vault init --json", "--key-file=vault.key")
        self.env["BLOCKHOST_KEY"] = (self.folder / "vault.key").read_text().strip()
        store = ("vault set --json", "--provider=acme")
        self.run(*store, "key", "--type=api_key", "--title=A key", input="a made-up key")
        self.run(*store, "old", "--type=oauth2", "--allow-block=A", input=json.dumps(OAUTH2))
        scoped = {"host": "example.com", "headers": {"X-Key": "a made-up key"}}
        self.run(*store, "site", "--type=host_scoped", input=json.dumps(scoped))
        self.run("vault import --json", "-", input="ACME_API_KEY=a made-up key")
        self.run("vault list --json")
        self.run("vault verify --json")
        self.run("vault remove --json", "old")
        self.run("vault rotate --json")
        (self.folder / "phrase").write_text("a made-up passphrase")
        self.run("vault slot add --json", "--name=spare", "--new-passphrase-file=phrase")
        by_phrase = {"BLOCKHOST_KEY": "", "BLOCKHOST_PASSPHRASE": "a made-up passphrase"}
        self.run("vault slot list --json", env=by_phrase)
        self.run("vault slot remove --json", "spare")

    def write_blocks(self):
        self.run("new --json", "Greet", "--dir=mine")
        (self.folder / "mine/unloadable.py").write_text("raise ValueError('on purpose')\n")
        self.run("test --json", "mine", status=1)
        self.run("check --json", BLOCKS, "mine", status=1)
        own = f'[environments.own]\npaths = ["mine"]\npython = {json.dumps(sys.executable)}\n'
        (self.folder / "own.toml").write_text(own)
        self.run("env build --json", "--config=own.toml")
        append(self.folder / "mine/greet.py", RESOURCE)

    def call_a_host(self):
        (self.folder / "token").write_text("a-made-up-token-for-the-tour\n")
        flags = ["--workers=1", "--admin-listen=127.0.0.1:0", "--token-file=token"]
        (self.folder / "manager").write_text("a-made-up-token-for-a-manager\n")
        caller = '[callers.manager]\ntoken_file = "manager"\nmanage_credentials = true\n'
        (self.folder / "callers.toml").write_text(caller + LIMITS)
        flags += ["--config=callers.toml", "--http-listen=127.0.0.1:0"]
        with Host(BLOCKS, "mine", *flags, env=self.env, cwd=self.folder) as host:
            self.note("the ready line", host.ready)
            self.run("health --json", env={"BLOCKHOST_LISTEN": host.address})
            self.env = {"PYTHONPATH": self.env["PYTHONPATH"], "BLOCKHOST_CONNECT": host.address}
            assert cli("list", env=self.env).returncode, "a call without the token was served"
            self.env["BLOCKHOST_TOKEN"] = "a-made-up-token-for-the-tour"
            self.run("list --json")
            self.run("show --json", "ShipBlock")
            self.run("show --json", "RevealBlock")
            self.run_blocks()
            self.compare_schemas()
            self.scrape(host.ready["admin"])
            self.follow_a_run()
            for name, value in http_routes.visit(host, self.env["BLOCKHOST_TOKEN"]):
                self.note(name, value)
            self.manage_credentials()

    def run_blocks(self):
        reveal = ["RevealBlock", "--approve", "--credential=credentials=key"]
        self.run("run --json", *reveal)
        self.run("run --json", "ShipBlock", '{"count": 1}')
        self.run("run --json", "ShipBlock", '{"count": -1}', status=1)
        self.run("run --batch=-", *reveal, input="{}\n")
        self.run("run --batch=-", "ShipBlock", input='{"count": 1}\n{"count": -1}\n', status=1)

    def follow_a_run(self):
        self.run("run --json", "ShipBlock", '{"count": 1}', "--key=tour")
        self.run("runs show --json", "tour")
        self.run("runs attach --json", "tour")
        self.run("runs cancel --json", "tour")

    def manage_credentials(self):
        self.env["BLOCKHOST_TOKEN"] = "a-made-up-token-for-a-manager"
        store = ("credentials put --json", "--provider=acme", "--type=oauth2")
        self.run(*store, "new", input=json.dumps(OAUTH2))
        self.run("credentials list --json")
        self.run("credentials delete --json", "new")

    def compare_schemas(self):
        old = self.run("schema export --json", "--allow-load-failures")
        _, reveal, ship = old["blocks"]
        ship["input_schema"]["properties"]["gone"] = {"type": "string"}
        ship["schema_digest"] = reveal["schema_digest"]
        (self.folder / "old.json").write_text(json.dumps({**old, "blocks": [ship]}))
        self.run("schema diff --json", "old.json", "--allow-load-failures", status=1)

    def scrape(self, address):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{address}/metrics", timeout=60) as response:
            page = response.read().decode()
        for family in text_string_to_metric_families(page):
            for sample in family.samples:
                # The process_* metrics are the library's, and differ by operating system.
                if sample.name.startswith("blockhost_") and "Reveal" not in str(sample.labels):
                    labels = ",".join(f"{k}={v}" for k, v in sorted(sample.labels.items()))
                    self.metrics[sample.name] = family.type
                    self.metrics[f"{sample.name}{{{labels}}}" if labels else sample.name] = (
                        family.type
                    )


def compare_json(released, today):
    found = removals(released, today)
    for path in released.keys() & today.keys():
        old, new = set(released[path].split()), set(today[path].split())
        if old != {"null"} and (new - old or old - new - {"null"}):
            found.append(f"{path} was {released[path]} and is now {today[path]}")
    return found


def compare_metrics(released, today):
    """A released series must still select something, so a new label is no break."""

    def parse(series):
        name, _, labels = series.removesuffix("}").partition("{")
        return {name, *filter(None, labels.split(","))}

    kept = {old for old in released if any(parse(old) <= parse(new) for new in today)}
    return removals(released, kept) + [
        f"{name} was a {kind} and is now a {today[name]}"
        for name, kind in released.items()
        if "{" not in name and today.get(name, kind) != kind
    ]


def unvisited(commands, shapes):
    """Returns the commands that have `--json` and that the tour did not run."""
    with_json = [name for name in commands if name.endswith(" --json")]
    return [name for name in with_json if not any(path.startswith(name) for path in shapes)]
