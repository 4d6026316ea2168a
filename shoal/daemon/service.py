"""Keeps the loops running: through outages, and as partitions come and go.

Every failure that may pass has one cure: drop the loop, and resume it from its checkpoint.
"""

import gc
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Event
from time import monotonic

from shoal.connectors.http import HttpServer
from shoal.daemon.schema import Config
from shoal.daemon.wiring import Wiring
from shoal.report.sink import TimelineSink
from shoal.state.store import Fenced
from shoal.stream.durations import to_seconds
from shoal.stream.loop import Loop
from shoal.stream.metrics import Metrics
from shoal.stream.protocols import Interrupted
from shoal.stream.windows import NO_WINDOW

log = logging.getLogger(__name__)

# Seconds before another try. A fenced worker learns within them that its partition has moved.
RETRY_SECONDS = 2.0

# Seconds of waiting for a commit after which the daemon is not ready.
SLOW_COMMIT = 5.0

# The Kafka client leaves the socket of each failed connection to the garbage collector, which an
# idle process seldom runs. This many seconds apart, it is run.
SWEEP_SECONDS = 10.0

# Seconds without a snapshot or a turn of the loop after which the daemon counts as stuck.
STUCK_SECONDS = 600.0


class Daemon:
    """`run` returns when `stop` is set or the source ends."""

    def __init__(self, config: Config, stop: Event) -> None:
        self.metrics = Metrics()
        self._config, self._stop = config, stop
        self._timelines = TimelineSink()
        observers = [self.metrics, self._timelines]
        self._wiring = Wiring(config, observers, self.metrics.checkpoints, stop)
        self._loops: dict[int | None, Loop] = {}
        self._troubles: dict[int | None, tuple[str, float]] = {}
        """Why a loop is down, and when to try it again."""
        self._unconnected: str | None = "starting"
        self._turned_at = self._swept_at = monotonic()
        self.metrics.gauges["ready"].set_function(lambda: self.not_ready() is None)

    def run(self) -> None:
        http, registry = self._config.http, self.metrics.registry
        checks = self.not_ready, self.not_alive
        with HttpServer(http.host, http.port, registry, self._timelines, *checks) as server:
            log.info("the live page, metrics and look-ups are at %s", server.url)
            while not self._stop.is_set():
                try:
                    self._serve()
                    break
                except Interrupted as error:
                    if str(error) != self._unconnected:
                        log.warning("waiting for the broker: %s", error)
                    self._unconnected = str(error)
                    self._note_turn()
                    self._stop.wait(RETRY_SECONDS)
        log.info(
            "stopped", extra={name: self.metrics.counts[name] for name in ("snapshots", "edges")}
        )

    def not_ready(self) -> str | None:
        """Why edges are not flowing to the sink, if they are not. Called from other threads."""
        wiring, loops = self._wiring, self._loops.copy()
        if self._unconnected:
            return self._unconnected
        if wiring.reader and (failure := wiring.reader.watcher.failure):
            return str(failure)
        if wiring.membership and not wiring.membership.joined:
            return "joining the consumer group"
        for partition in wiring.partitions():
            if partition not in loops:
                return self._troubles.get(partition, ("loading the checkpoint",))[0]
            if loops[partition].ledger.committing_for() > SLOW_COMMIT:
                return "the sink does not answer"
        return None

    def not_alive(self) -> str | None:
        silence = monotonic() - max(self._turned_at, self.metrics.written_at)
        return f"no progress for {silence:.0f} s" if silence > STUCK_SECONDS else None

    def _serve(self) -> None:
        with ExitStack() as stack:
            self._wiring.connect(stack)
            stack.push(self._close_all)
            self._unconnected = None
            while not self._stop.is_set() and self._turn():
                self.metrics.refresh(self._loops.values())
                self._note_turn()

    def _note_turn(self) -> None:
        self._turned_at = now = monotonic()
        if now > self._swept_at + SWEEP_SECONDS:
            self._swept_at = now
            gc.collect(2 if self.not_ready() else 1)

    def _turn(self) -> bool:
        """Follow the assignment, then take a step in each loop. False once the source has ended."""
        wiring = self._wiring
        wanted = wiring.partitions()
        for partition in self._loops.keys() - wanted:
            log.info("handing over", extra={"partition": partition})
            with self._recovering(partition):
                self._close(partition, None, None, None)
        for partition in wanted:
            if partition not in self._loops and self._may_open(partition):
                with self._recovering(partition):
                    self._open(partition)
        if wiring.membership:
            with suppress(Interrupted):
                wiring.membership.check()
        if not self._loops:
            self._stop.wait(RETRY_SECONDS / 20)
        elif wiring.membership and wiring.reader:
            wiring.reader.fetch()
        for partition, loop in list(self._loops.items()):
            with self._recovering(partition):
                if not loop.step():
                    return False
        return True

    def _may_open(self, partition: int | None) -> bool:
        """Opening takes time, in which the daemon may be stopped or the partition may move on."""
        wiring = self._wiring
        if self._stop.is_set() or partition not in wiring.partitions():
            return False
        if wiring.reader and isinstance(wiring.reader.watcher.failure, Interrupted):
            return False
        return monotonic() >= self._troubles.get(partition, ("", 0.0))[1]

    def _open(self, partition: int | None) -> None:
        loop = self._loops[partition] = self._wiring.loop(partition).__enter__()
        for key, graph in loop.graphs.items():
            if graph.last != NO_WINDOW:
                start = to_seconds(graph.last * loop.rules.window)
                self._timelines.restore(key, graph.tracker.partition(), start)
        self._troubles.pop(partition, None)
        place = {} if partition is None else {"partition": partition, "graphs": len(loop.graphs)}
        log.info("running", extra=place)

    @contextmanager
    def _recovering(self, partition: int | None) -> Iterator[None]:
        try:
            yield
        except (Interrupted, Fenced) as error:
            if isinstance(error, Fenced) and partition is None:
                raise
            place = {} if partition is None else {"partition": partition}
            log.warning("%s; the stream will resume from its checkpoint", error, extra=place)
            self._troubles[partition] = str(error), monotonic() + RETRY_SECONDS
            if partition in self._loops:
                self.metrics.counts["recoveries"] += 1
                store = self._loops[partition].ledger.store
                self._close(partition, type(error), error, None)
                if store and partition is None:
                    store.check_owner()  # Two daemons must not take turns at fencing each other.

    def _close(self, partition: int | None, *failure: object) -> None:
        loop = self._loops.pop(partition)
        for key in loop.graphs.keys() - {None}:
            self._timelines.drop(key)
        loop.__exit__(*failure)

    def _close_all(self, *failure: object) -> None:
        for partition in list(self._loops):
            with self._recovering(partition):
                self._close(partition, *failure)
