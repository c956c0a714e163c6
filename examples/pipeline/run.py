#!/usr/bin/env python3
"""Stores a PDF's pages in PostgreSQL, and finds the page that best answers each question."""

import argparse
import contextlib
import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import postgres

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TOOLS = ROOT / ".tools"
BLOCKHOST = ROOT / ".venv/bin/blockhost"
ENVIRONMENT = [f"--config={HERE / 'blockhost.toml'}", f"--env-dir={TOOLS / 'environments'}"]
QUESTIONS = [
    "The power has failed. What now?",
    "Can I get my money back if my plans change?",
    "My colleague has twisted her ankle.",
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", default=QUESTIONS, metavar="QUESTION")
    parser.add_argument("--pdf", type=Path, default=HERE / "handbook/handbook.pdf")
    parser.add_argument("--model", help="a name on Hugging Face, or a folder with the same files")
    parser.add_argument("--postgres", help="the folder of PostgreSQL's programs, or conda-forge")
    parser.add_argument("--stay", action="store_true", help="keep the servers until Enter")
    arguments = parser.parse_args()
    if not arguments.pdf.is_file():
        parser.error(f"there is no file {arguments.pdf}")
    return arguments


def install() -> None:
    """Installs blockhost and the blocks' libraries, unless they are up to date."""
    if missing := [name for name in ("make", "go") if not shutil.which(name)]:
        sys.exit(f"Install {' and '.join(missing)} first.")
    print("Setting up. The first time can take a few minutes.", file=sys.stderr)
    os.environ["PATH"] += f"{os.pathsep}{TOOLS / 'uv/bin'}"
    commands: list[list[str | Path]] = [
        ["make", "--silent", f"PYTHON={sys.executable}", ".venv/.base", ".tools/uv/bin/uv"],
        [BLOCKHOST, "env", "build", *ENVIRONMENT],
    ]
    for command in commands:
        subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)


def create_login(database: postgres.Server, folder: Path) -> list[str]:
    """Makes the table, and a user whose password goes into a new vault. Returns its flags."""
    password = secrets.token_hex(16)
    database.execute((HERE / "schema.sql").read_text(encoding="utf-8"))
    database.execute(
        f"CREATE USER pipeline PASSWORD '{password}';"
        "GRANT SELECT, INSERT, DELETE ON pages TO pipeline;"
    )
    flags = [f"--vault={folder / 'secrets.vault'}", f"--key-file={folder / 'vault.key'}"]
    login = json.dumps({"username": "pipeline", "password": password})
    entry = ["database", "--provider=postgresql", "--type=user_password"]
    for words, given in (["init"], ""), (["set", *entry], login):
        command = [str(BLOCKHOST), "vault", *words, *flags]
        subprocess.run(command, input=given, text=True, capture_output=True, check=True)
    return flags


@contextlib.contextmanager
def host(flags: list[str], variables: dict[str, str], log: Path) -> Iterator[str]:
    """Starts a host and yields its address. Afterwards it drains, which closes the pool."""
    command = [str(BLOCKHOST), "serve", *ENVIRONMENT, *flags, "--strict", "--workers=1"]
    command += ["--listen=127.0.0.1:0", "--exit-with-stdin"]
    command += ["--pass-env=PGHOST,PGPORT,PGDATABASE,EMBEDDING_MODEL,HF_*"]
    command += ["--import-timeout=10m"]  # The first start downloads the model.
    command += ["--worker-idle=10m"]  # The pool is closed when it has been unused for so long.
    with (
        log.open("wb") as stderr,
        subprocess.Popen(
            command,
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
        ) as process,
    ):
        assert process.stdout is not None
        if not (ready := process.stdout.readline()):
            sys.exit(f"The host did not start:\n{log.read_text(encoding='utf-8')}")
        yield json.loads(ready)["listen"][0]


def main() -> None:
    arguments = parse_arguments()
    # Settings for the user's own host or database must not reach the example's.
    for name in [name for name in os.environ if name.startswith(("BLOCKHOST_", "PG"))]:
        del os.environ[name]
    installed = postgres.find_programs(arguments.postgres)
    install()
    with (
        postgres.temporary_server(installed) as database,
        tempfile.TemporaryDirectory(prefix="pipeline-host-") as name,
    ):
        folder = Path(name)
        variables = {"PGHOST": "127.0.0.1", "PGPORT": str(database.port), "PGDATABASE": "postgres"}
        if arguments.model:
            variables["EMBEDDING_MODEL"] = arguments.model
        with host(create_login(database, folder), variables, folder / "host.log") as address:
            program = ["go", "run", ".", f"-host={address}", f"-pdf={arguments.pdf.absolute()}"]
            program += ["--", *arguments.questions]
            if status := subprocess.run(program, cwd=HERE).returncode:
                sys.exit(status)
            if arguments.stay:
                print(f"\nThe host: {address}\nIts log and vault: {folder}")
                print(f"The database: {shlex.join(database.psql)}")
                print("Press Enter to stop them.", flush=True)
                sys.stdin.readline()


if __name__ == "__main__":
    # An exception unwinds `main`, which stops the servers and deletes their folders.
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, lambda number, _: sys.exit(128 + number))
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.stderr or ''}This command failed: {shlex.join(map(str, error.cmd))}")
