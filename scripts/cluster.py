"""A Dask scheduler and its workers as real processes, for the tests and the benchmarks."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

ISOLATED = ("unshare", "--map-root-user", "--net")
"""Runs a command in a network namespace of its own, which goes when the command does."""


class Network:
    """A bridge, and hosts on it that are network namespaces. It must be made in `ISOLATED`."""

    address = "10.0.0.1"

    def __init__(self, stack: ExitStack) -> None:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError("a network is made only inside a new network namespace")
        self._stack, self._holders = stack, list[int]()
        _ip("link set lo up")
        _ip("link add hub type bridge")
        _ip(f"address add {self.address}/24 dev hub")
        _ip("link set hub up")

    def add_host(self) -> tuple[str, list[str]]:
        """A new host's address, and the words that run a command on it."""
        command = ["unshare", "--net", "sh", "-c", "echo; read _"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._stack.enter_context(holder).stdout and holder.stdout.readline()
        number, there = len(self._holders), ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        self._holders.append(holder.pid)
        _ip(f"link add host{number} type veth peer name eth0 netns {holder.pid}")
        _ip(f"link set host{number} master hub up")
        address = f"10.0.0.{number + 2}"
        for words in ("link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up"):
            _ip(words, there)
        return address, there

    def cut(self, host: int) -> None:
        """Pull a host's cable: its packets are lost, and nobody is told."""
        _ip(f"link set host{host} nomaster")

    def traffic(self) -> tuple[int, int]:
        """The bytes so far, headers included: between hosts, and between them and this one."""
        lines = Path("/proc/net/dev").read_text().splitlines()[2:]
        rows = {line.split(":")[0].strip(): line.split(":")[1].split() for line in lines}
        sent = sum(int(rows[f"host{number}"][0]) for number in range(len(self._holders)))
        inward, outward = int(rows["hub"][0]), int(rows["hub"][8])
        return sent - inward, inward + outward


def _ip(words: str, there: Sequence[str] = ()) -> None:
    subprocess.run([*there, "ip", *words.split()], check=True)


class Dask:
    """On 127.0.0.1, or each worker on a host of its own in a `network`. Logs go to the folder."""

    def __init__(
        self,
        folder: Path,
        network: Network | None = None,
        environment: Mapping[str, str] | None = None,
        protocol: str = "tcp",
    ) -> None:
        self._folder, self._network, self._stack = folder, network, ExitStack()
        self._environment, self._protocol = dict(environment or {}), protocol
        self.workers: list[subprocess.Popen[bytes]] = []
        host, found = network.address if network else "127.0.0.1", folder / "scheduler.json"
        found.unlink(missing_ok=True)
        self.scheduler = self._start(
            [], "scheduler", host, "--port", "0", "--scheduler-file", found
        )
        while not (found.exists() and (text := found.read_text()).endswith("}")):
            if self.scheduler.poll() is not None:
                raise RuntimeError((folder / "dask.log").read_text())
            time.sleep(0.05)
        self.address: str = json.loads(text)["address"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()

    def add_worker(self, *options: str, prefix: Sequence[str] = (), **environment: str) -> None:
        host, there = self._network.add_host() if self._network else ("127.0.0.1", [])
        given = self.address, "--nthreads", "1", "--local-directory", self._folder
        options = options or ("--no-nanny", "--memory-limit", "0")
        worker = self._start([*there, *prefix], "worker", host, *given, *options, **environment)
        self.workers.append(worker)

    def _start(
        self, prefix: list[str], role: str, host: str, *words: str | Path, **environment: str
    ) -> subprocess.Popen[bytes]:
        addresses = "--host", host, "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
        with (self._folder / "dask.log").open("ab") as log:
            process = subprocess.Popen(
                [*prefix, sys.executable, "-m", "dask", role, *words, *addresses]
                + ["--protocol", self._protocol],
                env=os.environ | self._environment | environment,
                cwd=self._folder,
                stdout=log,
                stderr=log,
            )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process
