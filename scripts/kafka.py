"""A local Apache Kafka broker, from its Maven artifacts. Needs Java 25 and Maven.

Run as a script, it serves 127.0.0.1 at KAFKA_PORT (9092) until it is interrupted, and its topics
end with it. The jars are kept in .kafka/.
"""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

POM = Path(__file__).with_name("kafka-pom.xml")
CACHE = Path(__file__).resolve().parents[1] / ".kafka"
JAVA_OPTIONS = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
STARTED = "Kafka Server started"
START_SECONDS = 180

# One node cannot replicate, and needs few partitions for its own topics.
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
}


def missing_tools() -> list[str]:
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetched(name: str, fetch: Callable[[Path], object]) -> Path:
    """A folder of the cache, which `fetch` fills the first time."""
    folder = CACHE / name
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"Fetching {name} with Maven", file=sys.stderr)
            fetch(partial := CACHE / f"{name}.partial")
            partial.rename(folder)
    return folder


def jars(pom: Path = POM) -> Path:
    """The folder of the jars that a POM depends on."""

    def fetch(folder: Path) -> None:
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        subprocess.run(["mvn", "-B", "-q", "-f", pom, *goal], check=True)

    return fetched(f"jars-{zlib.crc32(pom.read_bytes()):08x}", fetch)


class Broker:
    """One KRaft node with its data in `folder`. `listeners` maps more protocols to ports."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        listeners: dict[str, int] | None = None,
        settings: dict[str, object] | None = None,
        controller_port: int | None = None,
    ) -> None:
        self.folder = folder
        self.identity = os.urandom(11).hex()
        self.ports = {"PLAINTEXT": port or free_port(), **(listeners or {})}
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.log = folder / "broker.log"
        self._file = folder / "server.properties"
        controller = f"127.0.0.1:{controller_port or free_port()}"
        public = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        protocols = "".join(f"{name}:{name}," for name in self.ports)
        everything = {
            **SETTINGS,
            "log.dirs": folder / "data",
            "listeners": f"{public},CONTROLLER://{controller}",
            "advertised.listeners": public,
            "listener.security.protocol.map": f"{protocols}CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{controller}",
            **(settings or {}),
        }
        self._file.write_text("".join(f"{key}={value}\n" for key, value in everything.items()))

    def __enter__(self) -> Self:
        tool = ["kafka.tools.StorageTool", "format", "-t", self.identity, "-c", self._file]
        if self._java(*tool).wait():
            raise RuntimeError(f"Kafka could not format its folder:\n{self.log.read_text()}")
        self.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self.kill()

    def start(self) -> None:
        """Start the broker, on the data that it has, and wait until it serves."""
        self.process = self._java("kafka.Kafka", self._file)
        deadline = time.monotonic() + START_SECONDS
        try:
            while STARTED not in self.log.read_text():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Kafka did not start:\n{self.log.read_text()[-3000:]}")
                time.sleep(0.1)
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _java(self, *arguments: str | Path) -> subprocess.Popen[bytes]:
        command = ["java", *JAVA_OPTIONS, "-cp", f"{jars()}/*", *arguments]
        with self.log.open("w") as log:
            return subprocess.Popen(command, stdout=log, stderr=log)


@contextmanager
def replicated(folder: Path) -> Iterator[list[Broker]]:
    """Three nodes that each hold every partition, so that any one may die."""
    ports = {number: free_port() for number in (1, 2, 3)}
    shared = {
        "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{port}" for n, port in ports.items()),
        "default.replication.factor": 3,
        "min.insync.replicas": 2,
        "offsets.topic.replication.factor": 3,
        "transaction.state.log.replication.factor": 3,
        "transaction.state.log.min.isr": 2,
    }
    brokers = []
    for number, port in ports.items():
        (home := folder / f"broker-{number}").mkdir()
        brokers.append(Broker(home, settings=shared | {"node.id": number}, controller_port=port))
        brokers[-1].identity = brokers[0].identity
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:  # None serves until a majority has started.
            list(pool.map(stack.enter_context, brokers))
        yield brokers


def main() -> None:
    if missing := missing_tools():
        sys.exit(f"Kafka needs Java 25 and Maven; not found: {', '.join(missing)}")
    port = int(os.environ.get("KAFKA_PORT") or 9092)
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        sys.exit(f"cannot listen on 127.0.0.1:{port} ({error.strerror}): set KAFKA_PORT")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="shoal-kafka-") as folder:  # noqa: SIM117
            with Broker(Path(folder), port) as broker:
                print(f"Kafka is ready on {broker.address}; its log is {broker.log}", flush=True)
                sys.exit(broker.process.wait())
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
