"""From a scheduler's address, or from nothing, to a crew."""

import asyncio
import atexit
import logging
import os
import pickle
import subprocess
import sys
import weakref
from contextlib import ExitStack, suppress
from threading import Thread
from time import monotonic
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, LocalCluster

from shoal.algorithms.threads import thread_count
from shoal.cluster.actors import PATIENCE, ActorLine, Agent
from shoal.cluster.crew import Crew, Lost
from shoal.cluster.version import describe
from shoal.errors import ShoalError

log = logging.getLogger(__name__)

# Left to itself, Dask listens on every interface.
LOOPBACK = "127.0.0.1"

# A worker's own profiler and its checks of the event loop take a few percent of a core.
QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
}

# Seconds that a given scheduler has to show a worker for each shard. After that, shards share.
GRACE = 10.0
# Seconds between two looks for workers.
LOOK_GAP = 0.1


def connect(shards: int, scheduler: str | None) -> Crew:
    """Start so many sites on a scheduler's workers, or on a local cluster. Closing the crew, or
    dropping it, ends all that this has started."""
    with ExitStack() as stack:
        client = _client(stack, scheduler or _local_cluster(stack, shards))
        longest = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        grace = min(GRACE, longest) if scheduler else longest
        try:
            versions = client.sync(_versions, client, shards, grace, longest)
        except OSError as error:
            raise Lost(f"the Dask scheduler at {scheduler} is gone: {error}") from error
        workers = _checked(client, versions, shards)
        crew = _crew(stack, client, [workers[index % len(workers)] for index in range(shards)])
        started = stack.pop_all()
    log.info("the shards are on %s", ", ".join(line.address for line in crew.lines))
    crew.release = started.close
    atexit.register(started.close)
    started.callback(atexit.unregister, started.close)
    # The collector may run on the client's own thread, which cannot wait for the client.
    weakref.finalize(crew, Thread(target=started.close, daemon=True).start).atexit = False
    return crew


def _local_cluster(stack: ExitStack, shards: int) -> str:
    """Workers are commands, and not children of `multiprocessing`, which would run the caller's
    script again. They are out of reach of Ctrl-C, and end when the scheduler does."""
    cluster = LocalCluster(
        n_workers=0,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        processes=True,
        silence_logs=logging.CRITICAL,
    )
    stack.enter_context(cluster)
    command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address]
    command += ["--host", LOOPBACK, "--dashboard-address", f"{LOOPBACK}:0", "--no-dashboard"]
    command += ["--no-nanny", "--nthreads", "1", "--memory-limit", "0", "--death-timeout", "60"]
    environment = os.environ | QUIET
    environment |= {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "NUMBA_NUM_THREADS": str(max(thread_count() // shards, 1)),
        "DASK_LOGGING__DISTRIBUTED": "critical",
    }
    for _ in range(shards):
        worker = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        stack.enter_context(worker)
        stack.callback(worker.kill)
    return str(cluster.scheduler_address)


def _client(stack: ExitStack, address: str) -> Client:
    """One that fails to connect is closed too. Left to the collector, it could be closed while the
    next one starts, on the same thread and under the same lock of Dask's, and wait for ever."""
    client = Client.__new__(Client)
    stack.callback(_close, client)
    try:
        Client.__init__(client, address, set_as_default=False, direct_to_workers=True, name="shoal")
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise Lost(f"cannot reach the Dask scheduler at {address}: {error}") from error
    return client


def _close(client: Client) -> None:
    with suppress(TimeoutError):  # The scheduler may be frozen.
        client.close(GRACE)


async def _versions(client: Client, wanted: int, grace: float, longest: float) -> dict[str, Any]:
    """What the workers that answer have installed. A frozen one stays listed for minutes."""

    def installed() -> str:  # It travels as code, since the worker may have no shoal.
        try:
            from shoal.cluster.version import describe
        except ImportError as error:
            return f"no shoal[cluster] ({error})"
        return describe()

    asked: dict[str, asyncio.Task[Any]] = {}
    started, answers = monotonic(), dict[str, Any]()
    while len(answers) < wanted and monotonic() < started + (grace if answers else longest):
        for worker in (await client.nthreads()).keys() - asked.keys():
            asked[worker] = asyncio.ensure_future(client.run(installed, workers=[worker]))
        await asyncio.sleep(LOOK_GAP)
        done = (task for task in asked.values() if task.done() and not task.exception())
        answers = {worker: found for task in done for worker, found in task.result().items()}
    for task in asked.values():
        task.cancel()
    return answers


def _checked(client: Client, versions: dict[str, Any], shards: int) -> list[str]:
    if not versions:
        raise Lost(f"no worker of the Dask scheduler at {client.scheduler.address} answers")
    for worker, theirs in sorted(versions.items()):
        if theirs != describe():
            raise ShoalError(
                f"the worker at {worker} has {theirs}, and this process has {describe()}: "
                "install the same on both, since labels depend on it"
            )
    if len(versions) < shards:
        log.warning("%d shards share %d workers", shards, len(versions))
    return sorted(versions)


def _crew(stack: ExitStack, client: Client, workers: list[str]) -> Crew:
    futures = [
        client.submit(Agent, index, actor=True, workers=[worker], pure=False)
        for index, worker in enumerate(workers)
    ]
    stack.callback(futures.clear)  # An actor lives as long as its future.
    try:
        actors = pickle.dumps([future.result(PATIENCE) for future in futures])
    except Exception as error:
        raise Lost(f"the shards did not start: {error!r}") from error
    with client.as_current():  # An actor belongs to the client that unpickles it.
        lines = [
            ActorLine(*each, PATIENCE) for each in zip(pickle.loads(actors), workers, strict=True)
        ]
    for wait in [line.start("meet", actors, workers, PATIENCE) for line in lines]:
        wait()
    return Crew(lines)
