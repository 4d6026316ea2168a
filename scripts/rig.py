"""Daemons as real processes and a plain Kafka client, for the tests, the soak and benchmarks."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from threading import Thread
from typing import Any, Self

import numpy as np
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from shoal.algorithms.simulation import Model, Simulation

# Long enough for a first start to compile its kernels on a busy machine.
PATIENCE = int(os.environ.get("SHOAL_PATIENCE", 300))

_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def simulated(seed: int = 0, **model: Any) -> Iterator[np.ndarray]:
    """Snapshots of a planted model, without end."""
    simulation = Simulation(Model.planted(**model), seed)
    while True:
        yield next(simulation)


def message(time: float, edges: Any) -> bytes:
    return json.dumps({"time": time, "edges": np.asarray(edges).tolist()}).encode()


class Client:
    """Writes and reads topics with none of shoal's own Kafka code."""

    def __init__(self, address: str, **settings: Any) -> None:
        self.address, self._servers = address, address.split(",")
        self._producer = KafkaProducer(
            bootstrap_servers=self._servers, reconnect_backoff_max_ms=500, **settings
        )

    def close(self) -> None:
        self._producer.close(timeout=5)

    def admin(self) -> closing[KafkaAdminClient]:
        return closing(KafkaAdminClient(bootstrap_servers=self._servers))

    def create(self, topic: str, partitions: int = 1, **configs: Any) -> None:
        settings = {name.replace("_", "."): str(value) for name, value in configs.items()}
        with self.admin() as admin:
            topics = {topic: {"num_partitions": partitions, "configs": settings}}
            admin.create_topics(topics, wait_for_metadata=True)

    def send(self, topic: str, values: Iterable[bytes | None], **place: Any) -> None:
        """Send values, with the `key` or to the `partition` given, and wait until all are in."""
        for future in [self._producer.send(topic, value, **place) for value in values]:
            future.get(PATIENCE)

    def records(self, topic: str, isolation: str = "read_committed") -> Iterator[Any]:
        """All that a topic holds now."""
        consumer = KafkaConsumer(
            bootstrap_servers=self._servers,
            isolation_level=isolation,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=10,
        )
        with closing(consumer):
            partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            ends = consumer.end_offsets(partitions)
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                for records in consumer.poll(20).values():
                    yield from records

    def read(self, topic: str) -> list[dict[str, Any]]:
        return [json.loads(record.value) for record in self.records(topic)]


class Daemon:
    """`shoal run` in a folder. A `prelude` is Python that it runs first, to plant a fault."""

    def __init__(self, folder: Path, config: dict[str, Any], name: str = "daemon") -> None:
        self.folder = folder
        self.config = {"http": {"port": 0}, **config}
        self.process: subprocess.Popen[str] | None = None
        self.log = ""
        """What the current or last process has written to standard error."""
        self._file = folder / f"{name}.yaml"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.kill()

    def start(self, prelude: str = "") -> Self:
        self._file.write_text(json.dumps(self.config))
        self.log = ""
        self.process = self._launch(f"{prelude}\nfrom shoal.cli.main import main\nmain()")
        self._listener = Thread(target=self._listen, args=[self.process.stderr], daemon=True)
        self._listener.start()
        return self

    def finish(self) -> int:
        """Wait for the process to end, and return its status."""
        assert self.process
        try:
            status = self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.send_signal(signal.SIGABRT)  # It then logs each thread's stack.
            self._listener.join()
            raise RuntimeError(f"the daemon did not end:\n{self.log}") from None
        self._listener.join()
        return status

    def stop(self) -> None:
        assert self.process
        self.process.terminate()
        if status := self.finish():
            raise RuntimeError(f"the daemon exited with {status}:\n{self.log}")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.finish()

    def until[T](self, condition: Callable[[], T], patience: float = PATIENCE) -> T:
        """Wait, while the process lives, for something to be true."""
        assert self.process
        deadline = time.monotonic() + patience
        while not (result := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the daemon ended or took too long:\n{self.log}")
            time.sleep(0.1)
        return result

    def get(self, path: str) -> tuple[int, str]:
        """The status and the body of an HTTP request. The status is 0 if nothing answers."""
        url = self.until(lambda: re.search(r"http://[\d.:]+", self.log))
        try:
            with _HTTP.open(f"{url and url[0]}{path}", timeout=PATIENCE) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as reply:
            return reply.code, reply.read().decode()
        except OSError:
            return 0, ""

    def ready(self) -> bool:
        return self.get("/readyz")[0] == 200

    def metrics(self) -> dict[str, float]:
        """Each metric, summed over its labels."""
        totals: dict[str, float] = {}
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for sample in family.samples:
                totals[sample.name] = totals.get(sample.name, 0) + sample.value
        return totals

    def reach(self, metric: str, value: float) -> None:
        self.until(lambda: self.metrics().get(f"shoal_{metric}", -1) >= value)

    def _launch(self, code: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [sys.executable, "-X", "faulthandler", "-c", code, "run", self._file],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def _listen(self, stream: Any) -> None:
        with stream:
            for line in stream:
                self.log += line
