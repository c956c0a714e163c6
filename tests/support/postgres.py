"""A real PostgreSQL server for tests, which are then marked `toolchains`.

`make .tools/postgresql/bin/postgres` installs it. Import the fixture `postgres` into a test module,
and give each test a database of its own with `postgres.new_database()`.
"""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.host import wait_for
from tests.support.pages import ROOT

PASSWORD = "the-password-of-the-database"
_NOBODY = 65534
# Popen's own `user` would fork a process that has gRPC, and the child then sometimes aborts.
_AS_NOBODY = (
    f"import os, sys; os.setgroups([]); os.setgid({_NOBODY}); os.setuid({_NOBODY}); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


class Postgres:
    def __init__(self, durable=False):
        """Unless it is `durable`, its commits outlast a crash of the server but not a power cut."""
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-", dir="/tmp"))
        self._programs = (ROOT / ".tools/postgresql").resolve()
        assert self._programs.is_dir(), "run `make .tools/postgresql/bin/postgres`"
        self._prefix = []
        if os.geteuid() == 0:  # The server refuses to run as root.
            os.chown(self._folder, _NOBODY, _NOBODY)
            self._prefix = [sys.executable, "-S", "-c", _AS_NOBODY]
            if not all(each.stat().st_mode & stat.S_IXOTH for each in self._programs.parents):
                self._programs = shutil.copytree(self._programs, self._folder / "programs", True)
        self._durable = durable
        self._names = itertools.count()
        self._process = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        flags = "-D data -U blockhost -A scram-sha-256 --pwfile password --no-sync --no-locale"
        done = subprocess.run(
            [*self._prefix, self._programs / "bin/initdb", *flags.split(), "-E", "UTF8"],
            capture_output=True,
            text=True,
            cwd=self._folder,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def url(self, database):
        return f"postgresql://blockhost:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """Returns the URL of an empty database."""
        name = f"test{next(self._names)}"
        query(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": self._durable,
            "dynamic_shared_memory_type": "mmap",  # A container's /dev/shm is small.
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]

        def answers():
            import psycopg

            # While it was stopped, a client may have been given its port for a moment.
            if not self._process or self._process.poll() is not None:
                with open(self._folder / "log", "ab") as log:
                    self._process = subprocess.Popen(
                        [*self._prefix, self._programs / "bin/postgres", "-D", "data", *flags],
                        stdout=log,
                        stderr=log,
                        cwd=self._folder,
                    )
            with contextlib.suppress(psycopg.OperationalError):
                return query(self.url("postgres"), "SELECT 1")

        wait_for(answers, 90, f"PostgreSQL, whose log is in {self._folder}")

    def stop(self, how=signal.SIGQUIT):
        """Ends it as a crash would, so that the next start has to recover. SIGINT is orderly."""
        if self._process:
            self._process.send_signal(how)
            self._process.wait(60)
            self._process = None

    def restart(self):
        self.stop()
        self.start()

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def paused(self):
        """Keeps its connections open, and lets it answer nothing."""
        server = psutil.Process(self._process.pid)
        server.suspend()
        family = [server, *server.children()]
        try:
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()


def query(url, sql, *parameters):
    """Runs one statement, and returns its rows if it has any."""
    import psycopg

    with psycopg.connect(url, autocommit=True, connect_timeout=60) as connection:
        cursor = connection.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server
