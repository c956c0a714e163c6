"""A PostgreSQL server that lasts as long as the example runs."""

import contextlib
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CONDA_FORGE = "conda-forge"


def server_account() -> dict[str, Any]:
    """Returns the options of `subprocess.run` that choose a user. PostgreSQL refuses root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def is_usable(programs: Path) -> bool:
    """Tells whether the server's user can run the programs. It cannot reach those below /root."""
    return subprocess.run(["test", "-x", programs / "initdb"], **server_account()).returncode == 0


def find_programs(choice: str | None) -> Path | None:
    """Returns the folder of PostgreSQL's programs, or None if they have to be installed."""
    if choice == CONDA_FORGE:
        return None
    if choice is not None:
        if not is_usable(programs := Path(choice).resolve()):
            sys.exit(f"--postgres: {choice} has no initdb that a user other than root can run.")
        return programs
    found = [shutil.which("postgres"), *Path("/usr/lib/postgresql").glob("*/bin/postgres")]
    return next(filter(is_usable, (Path(path).resolve().parent for path in found if path)), None)


def install_programs(prefix: Path) -> Path:
    """Installs PostgreSQL, and returns the folder of its programs. micromamba caches the files."""
    if not shutil.which("micromamba"):
        sys.exit("Install PostgreSQL, or micromamba so that this script can fetch it.")
    print("Installing PostgreSQL from conda-forge.", file=sys.stderr)
    create = ["micromamba", "create", "--quiet", "--yes", f"--prefix={prefix}"]
    channel = ["--override-channels", f"--channel={CONDA_FORGE}"]
    subprocess.run([*create, *channel, "postgresql"], stdout=sys.stderr, check=True)
    return prefix / "bin"


@dataclass(frozen=True)
class Server:
    psql: list[str]
    """The command that connects as the administrator, through a socket in a private folder."""
    port: int
    """The port on 127.0.0.1, where every user needs a password."""

    def execute(self, sql: str) -> None:
        command = [*self.psql, "--quiet", "--no-psqlrc", "--set=ON_ERROR_STOP=1"]
        subprocess.run(command, input=sql, text=True, check=True)


@contextlib.contextmanager
def temporary_server(installed: Path | None) -> Iterator[Server]:
    """Starts a server with an empty database, and afterwards stops it and deletes its folder."""
    with tempfile.TemporaryDirectory(prefix="pipeline-postgres-") as name:
        folder = Path(name)
        # A copy from conda-forge cannot be moved, and the clone may be closed to the server's user.
        programs = installed or install_programs(folder / "conda")
        psql = str(programs / "psql")
        if account := server_account():
            os.chown(folder, account["user"], account["group"])

        def run(program: str, *words: str) -> None:
            command = [str(programs / program), "--pgdata=data", *words]
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True, **account)

        access = ["--username=postgres", "--auth-local=trust", "--auth-host=scram-sha-256"]
        run("initdb", *access, "--encoding=UTF8", "--no-locale", "--no-sync")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with (folder / "data/postgresql.conf").open("a", encoding="utf-8") as settings:
            quoted = name.replace("'", "''")
            settings.write(f"unix_socket_directories = '\"{quoted}\"'\n")
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {port}\n")
        try:
            run("pg_ctl", "start", "--log=server.log")
            yield Server([psql, "-h", name, "-p", str(port), "-U", "postgres", "postgres"], port)
        finally:
            if (folder / "data/postmaster.pid").exists():
                run("pg_ctl", "stop")
            elif (log := folder / "server.log").exists():  # It failed, and this says why.
                print(log.read_text(errors="replace"), file=sys.stderr)
