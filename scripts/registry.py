"""A local schema registry: Apicurio Registry, from Maven, with its schemas in memory."""

import json
import shutil
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any, Self

from scripts.kafka import JAVA_OPTIONS, START_SECONDS, fetched, free_port

VERSION = "2.6.13.Final"


def _fetch(folder: Path) -> None:
    artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
    goal = ["dependency:copy", artifact, f"-DoutputDirectory={folder}"]
    subprocess.run(["mvn", "-B", "-q", *goal], check=True)
    (archive,) = folder.glob("*.tar.gz")
    shutil.unpack_archive(archive, folder)
    archive.unlink()


class Registry:
    """`url` is that of its Confluent-compatible interface, on 127.0.0.1."""

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/apis/ccompat/v7"
        self._log = folder / "registry.log"

    def __enter__(self) -> Self:
        (jar,) = fetched(f"apicurio-{VERSION}", _fetch).glob("*-runner.jar")
        settings = {
            "quarkus.http.host": "127.0.0.1",
            "quarkus.http.port": self.port,
            "quarkus.oidc.tenant-enabled": "false",
        }
        command = ["java", *JAVA_OPTIONS, *(f"-D{k}={v}" for k, v in settings.items()), "-jar", jar]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self._log.parent)
        deadline = time.monotonic() + START_SECONDS
        while "Listening on" not in self._log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"the registry did not start:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.1)
        return self

    def __exit__(self, *failure: object) -> None:
        self.process.kill()
        self.process.wait()

    def register(self, subject: str, schema: str, **more: Any) -> int:
        """Add a version to a subject, and return the schema's id."""
        body = json.dumps({"schema": schema, **more}).encode()
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        request = urllib.request.Request(f"{self.url}/subjects/{subject}/versions", body, headers)
        with urllib.request.urlopen(request, timeout=START_SECONDS) as reply:
            return int(json.load(reply)["id"])
