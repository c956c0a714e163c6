"""Writes a sample of today's format: `python -m tests.keyed.write_sample FILE`."""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.keyed.kit import Work, serve
from tests.support.host import frames_of

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with serve("sqlite:runs.db", "--keep-runs", "36500d", cwd=folder) as host:
            here = Path(".")
            done = Work(here, 2**70, "é", {"set": "cursor", "to": [1.5]}, key="done", pin="old")
            done.run(host, context={"user_id": "ann"})
            Work(here, {"fail": "no luck"}, key="failed").run(host)
            frames = frames_of(Work(here, "a", {"wait": "go"}, key="running").start(host))
            next(frames), next(frames)
            host.process.kill()
        with closing(sqlite3.connect(Path(folder, "runs.db"))) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with open(sys.argv[1], "xb") as sample:
            sample.write(Path(folder, "runs.db").read_bytes())
