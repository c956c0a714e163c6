"""examples/pipeline and docs/models.md, with the real model and a real PostgreSQL."""

import contextlib
import json
import math
import os
import re
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from blockhost.client import Client, RunError
from tests.clients.drivers import BUILT
from tests.support.host import Host, cli, wait_for
from tests.support.pages import DOCUMENTED_ADDRESS, ROOT, fenced, run_script

pytestmark = BUILT

EXAMPLE = ROOT / "examples/pipeline"
COMMAND, GENERATE = fenced(EXAMPLE / "README.md", "sh")
ENVIRONMENTS = {"BLOCKHOST_ENV_DIR": str(ROOT / ".tools/environments")}


class Example:
    """The README's command, held at the point where it has answered and its servers still run."""

    def __init__(self, process, stack):
        self.process, printed = process, ""
        while "Press Enter" not in (line := process.stdout.readline()):
            assert line, f"the command ended early:\n{printed}"
            printed += line
        self.answers, places = printed.split("\nThe host: ")
        self.address, folder, psql = (line.split(": ")[-1] for line in places.splitlines())
        self.folder, self.psql = Path(folder), shlex.split(psql)
        self.database_folder = Path(self.psql[self.psql.index("-h") + 1])
        # An open file can still be read after the command has deleted it.
        self._log = stack.enter_context((self.folder / "host.log").open(encoding="utf-8"))

    def sql(self, statement):
        return subprocess.check_output([*self.psql, "-XAtc", statement], text=True)

    def rows(self, query):
        return json.loads(self.sql(f"SELECT coalesce(json_agg(r), '[]') FROM ({query}) r"))

    def logged(self, text):
        self._log.seek(0)
        return sum(json.loads(line)["message"].startswith(text) for line in self._log)

    def set_password_in_vault(self, password):
        flags = [f"--vault={self.folder}/secrets.vault", f"--key-file={self.folder}/vault.key"]
        flags += ["--provider=postgresql", "--type=user_password"]
        login = json.dumps({"username": "pipeline", "password": password})
        assert cli("vault", "set", "database", *flags, input=login).returncode == 0

    def processes(self):
        postmaster = (self.database_folder / "data/postmaster.pid").read_text().split()[0]
        return [psutil.Process(int(postmaster)), *psutil.Process(self.process.pid).children(True)]

    def assert_nothing_is_left(self, processes):
        def has_ended(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                return process.status() == psutil.STATUS_ZOMBIE
            return True

        wait_for(lambda: all(map(has_ended, processes)), what="the servers to end")
        assert not self.folder.exists() and not self.database_folder.exists()


@contextlib.contextmanager
def staying(*flags):
    command = [*shlex.split(COMMAND), "--stay", *map(str, flags)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(command, cwd=ROOT, process_group=0, **pipes) as process,
        contextlib.ExitStack() as stack,
    ):
        yield Example(process, stack)


def without_scores(text):
    """Their last digit can depend on the processor."""
    return re.sub(r"similarity [\d.]+", "", text)


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def search(client, vector):
    """Returns the number of the best page, or the run's failure."""
    try:
        result = client.run(
            "SearchPagesBlock", {"vector": vector}, credentials={"credentials": "database"}
        )
    except RunError as failure:
        return failure
    return result.pins["match"][0]["number"]


def test_the_command_fills_the_table_answers_and_cleans_up():
    sections = (EXAMPLE / "handbook/handbook.txt").read_text(encoding="utf-8").split("# ")[1:]
    with staying("--postgres=conda-forge") as example, Client(example.address) as client:
        (shown,) = fenced(EXAMPLE / "README.md", "text")
        assert without_scores(example.answers) == without_scores(shown)

        rows = example.rows("SELECT * FROM pages ORDER BY number")
        assert [(row["document"], row["number"], row["text"].split()) for row in rows] == [
            ("handbook.pdf", number, text.split()) for number, text in enumerate(sections, 1)
        ]
        assert {len(row["vector"]) for row in rows} == {384}
        assert [math.hypot(*row["vector"]) for row in rows] == pytest.approx([1] * 12, abs=1e-5)

        # The same beginning fills the model's first piece, so only the end tells these apart.
        texts = ["word " * 254 + rows[n]["text"] * 3 for n in (2, 8)] * 3
        batch = client.batch("EmbedTextBlock", [{"text": text} for text in texts])
        vectors = {item.index: item.pins["vector"][0] for item in batch}
        with ThreadPoolExecutor(30) as threads:
            found = threads.map(lambda index: search(client, vectors[index % 6]), range(60))
            assert list(found) == [3, 9] * 30

        sessions = example.rows("SELECT pid FROM pg_stat_activity WHERE usename = 'pipeline'")
        assert 1 <= len(sessions) <= 4
        assert (example.logged("opened a pool"), example.logged("closed a pool")) == (1, 0)

        example.set_password_in_vault("a-new-password")
        refusal = wait_for(lambda: (result := search(client, vectors[0])) != 3 and result)
        assert "password authentication failed" in str(refusal)
        example.sql("ALTER USER pipeline PASSWORD 'a-new-password'")
        assert search(client, vectors[0]) == 3

        processes = example.processes()
        example.process.communicate("\n")
        assert example.process.returncode == 0
        assert example.logged("loaded the model") == 1
        assert (example.logged("opened a pool"), example.logged("closed a pool")) == (2, 2)
        example.assert_nothing_is_left(processes)


@pytest.fixture
def model_folder(tmp_path):
    built = cli("env", "build", "--json", "--config", EXAMPLE / "blockhost.toml", env=ENVIRONMENTS)
    (environment,) = json.loads(built.stdout)["environments"]
    script = """if True:
        from huggingface_hub import hf_hub_download
        for name in ("tokenizer.json", "onnx/model.onnx"):
            print(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))"""
    paths = subprocess.check_output([environment["python"], "-c", script], text=True)
    (tmp_path / "onnx").mkdir()
    for name, path in zip(["tokenizer.json", "onnx/model.onnx"], paths.splitlines(), strict=True):
        (tmp_path / name).symlink_to(path)
    return tmp_path


def test_a_model_on_disk_a_question_of_ones_own_and_an_interrupt(model_folder, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(model_folder / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with staying("--model", model_folder, "Where do I throw away rubbish?") as example:
        assert "Page 11: Waste" in example.answers
        processes = example.processes()
        os.killpg(example.process.pid, signal.SIGINT)  # As Ctrl-C does.
        assert example.process.wait() == 130
        assert example.logged("closed a pool") == 1
        example.assert_nothing_is_left(processes)


def test_a_file_that_is_no_pdf_is_named():
    done = run_script(f"{COMMAND.strip()} --pdf README.md", ROOT, status=1)
    assert "README.md cannot be read as a PDF" in done.stderr


def test_the_bindings_are_current():
    run_script(f"{GENERATE.strip()} --check", EXAMPLE, env=os.environ | ENVIRONMENTS)


def test_the_fixtures_pass():
    done = cli("test", "--config", EXAMPLE / "blockhost.toml", env=ENVIRONMENTS)
    assert done.returncode == 0 and "2 passed" in done.stdout, done.stdout + done.stderr


def test_the_page_about_models(tmp_path):
    files = {"requirements.txt": "text", "blockhost.toml": "toml", "embed.py": "python"}
    for name, language in files.items():
        (tmp_path / name).write_text(fenced("docs/models.md", language)[0], encoding="utf-8")
    steps, call = fenced("docs/models.md", "sh")
    *before, serving = steps.splitlines()
    variables = {"BLOCKHOST_ENV_DIR": str(tmp_path / ".environments")}
    assert "1 passed" in run_script("\n".join(before), tmp_path, env=os.environ | variables).stdout

    variables["BLOCKHOST_CONFIG"] = "blockhost.toml"
    with Host(*shlex.split(serving)[2:], cwd=tmp_path, env=variables) as host:
        printed = run_script(call.replace(DOCUMENTED_ADDRESS, host.address), tmp_path).stdout
        ferry, soup = (
            host.run("EmbedBlock", {"text": text}).values[0]
            for text in ("When does the ferry leave?", "The soup needs more salt.")
        )
    boat = json.loads(printed.removeprefix("vector: "))
    assert dot(boat, ferry) > dot(boat, soup) + 0.2
