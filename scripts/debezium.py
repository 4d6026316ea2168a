"""A local PostgreSQL, and Debezium's embedded engine on it. Needs PostgreSQL's programs."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from scripts.kafka import JAVA_OPTIONS, START_SECONDS, free_port, jars

HERE = Path(__file__).parent


def programs() -> Path | None:
    """The folder of PostgreSQL's server programs, which Debian keeps off the path."""
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


class Database(NamedTuple):
    port: int

    def run(self, sql: str) -> list[list[str]]:
        place = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        command = [f"{programs()}/psql", *place, "-XqAt", "-v", "ON_ERROR_STOP=1"]
        done = subprocess.run(command, input=sql, text=True, stdout=subprocess.PIPE, check=True)
        return [line.split("|") for line in done.stdout.splitlines()]


@contextmanager
def postgres() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="shoal-postgres-") as folder:
        options: dict[str, Any] = {"cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        port, control = free_port(), [f"{programs()}/pg_ctl", "-D", "data"]
        settings = f"-h 127.0.0.1 -p {port} -k '' -c wal_level=logical -c fsync=off"
        subprocess.run([*control, "init", "-o", "-U postgres -A trust -N"], **options)
        subprocess.run([*control, "start", "-l", "log", "-o", settings], **options)
        try:
            yield Database(port)
        finally:
            subprocess.run([*control, "stop", "-m", "immediate"], **options)


class Capture:
    """What the engines have emitted."""

    def __init__(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        self._process, self._folder = process, folder

    def records(self, topic: str, count: int = 0) -> list[tuple[bytes | None, ...]]:
        """A topic's keys and values, once there are at least `count`."""
        deadline = time.monotonic() + START_SECONDS
        while True:
            lines = (self._folder / "records").read_bytes().split(b"\n")[:-1]
            rows = [
                line.split(b"\t")[1:] for line in lines if line.startswith(f"{topic}\t".encode())
            ]
            if len(rows) >= count:
                return [tuple(None if part == b"null" else part for part in row) for row in rows]
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Debezium failed:\n{(self._folder / 'log').read_text()}")
            time.sleep(0.1)


@contextmanager
def capturing(database: Database, folder: Path, **engines: dict[str, str]) -> Iterator[Capture]:
    """Run an engine for each name, with these further settings. Its topics start with the name."""
    for name, own in engines.items():
        settings = {
            **dict.fromkeys(("name", "topic.prefix", "slot.name"), name),
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "publication.name": name,
            "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
            "database.hostname": "127.0.0.1",
            "database.port": database.port,
            "database.user": "postgres",
            "database.password": "",
            "database.dbname": "postgres",
            "poll.interval.ms": 50,
            **own,
        }
        (folder / name).write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    path = f"{jars(HERE / 'debezium-pom.xml')}/*"
    command = ["java", *JAVA_OPTIONS, "-cp", path, HERE / "Capture.java", *engines]
    with (folder / "records").open("w") as records, (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=records, stderr=log, cwd=folder)
    try:
        yield Capture(process, folder)
    finally:
        process.kill()
        process.wait()
