"""Keeps the loops running: through outages, and as partitions come and go.

Every failure that may pass has one cure: drop the loop, and resume it from its checkpoint.
"""

import gc
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from time import monotonic

from shoal.connectors.http import HttpServer, Reply, Site
from shoal.daemon import lookups
from shoal.daemon.desk import Desk
from shoal.daemon.schema import Config
from shoal.daemon.wiring import Wiring
from shoal.errors import Interrupted
from shoal.report.live import Live
from shoal.state.store import Fenced
from shoal.stream.loop import Loop
from shoal.stream.metrics import Metrics

log = logging.getLogger(__name__)

# Seconds before another try. A fenced worker learns within them that its partition has moved.
RETRY_SECONDS = 2.0

# So many falls within so many seconds are a retry loop, whatever goes well between them.
LOOPING_FALLS = 3
LOOPING_SECONDS = 60.0

# Seconds of waiting for a commit after which the daemon is not ready.
SLOW_COMMIT = 5.0

# The Kafka client leaves the socket of each failed connection to the garbage collector, which an
# idle process seldom runs. This many seconds apart, it is run.
SWEEP_SECONDS = 10.0

# Seconds without a snapshot or a turn of the loop after which the daemon counts as stuck.
STUCK_SECONDS = 600.0

CAUSES = ("rejecting", "retrying", "stuck")


@dataclass(slots=True)
class Failures:
    """What has gone wrong with one partition's loop."""

    reason: str = "loading the checkpoint"
    retry_at: float = 0.0
    falls: list[float] = field(default_factory=list)
    """When it was last dropped while it ran."""
    undelivered: str | None = None
    """The mark of output whose commit failed, until that output is known to be in the sink."""

    def retrying(self) -> str | None:
        recent = [fall for fall in self.falls if fall > monotonic() - LOOPING_SECONDS]
        if self.undelivered or len(recent) >= LOOPING_FALLS:
            return f"trying again, after: {self.reason}"
        return None


class Daemon:
    """`run` returns when `stop` is set or the source ends."""

    def __init__(self, config: Config, stop: Event) -> None:
        self.metrics = Metrics()
        self.wiring = Wiring(config, self.metrics.checkpoints, stop)
        self._config, self._stop = config, stop
        self._desk = Desk()
        self._live = Live(
            self.metrics.registry, self.not_ready, nodes=config.http.nodes, ask=self._desk.ask
        )
        self._lookups = lookups.Lookups(self._desk, self._live.history, config.sink.level)
        self._loops: dict[int | None, Loop] = {}
        self._failures: dict[int | None, Failures] = defaultdict(Failures)
        self._troubles: dict[str, str] = {}
        """The reason for each of the `CAUSES` that holds."""
        self._unconnected: str | None = "starting"
        self._turned_at = self._swept_at = monotonic()
        self.metrics.gauges["ready"].set_function(lambda: self.not_ready() is None)
        for cause in CAUSES:
            self.metrics.troubles.labels(cause).set_function(partial(self._has_trouble, cause))

    def run(self) -> None:
        http = self._config.http
        site = Site(
            self.metrics.registry, self._reply, self.not_ready, self.not_alive, self._live.tick
        )
        with HttpServer(http.host, http.port, site, http.token) as server:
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
                    self._desk.serve(idle=RETRY_SECONDS / 2)
        log.info(
            "stopped", extra={name: self.metrics.counts[name] for name in ("snapshots", "edges")}
        )

    def not_ready(self) -> str | None:
        """Why edges are not flowing to the sink, if they are not. Called from other threads."""
        wiring, loops = self.wiring, self._loops.copy()
        if self._unconnected:
            return self._unconnected
        if wiring.reader and (failure := wiring.reader.watcher.failure):
            return str(failure)
        if wiring.membership and not wiring.membership.joined:
            return "joining the consumer group"
        for partition in wiring.partitions():
            if partition not in loops:
                return self._failures.get(partition, Failures()).reason
            if loops[partition].ledger.committing_for() > SLOW_COMMIT:
                return "the sink does not answer"
            if loops[partition].outage:
                return loops[partition].outage
        return next(iter(self._troubles.values()), None)

    def not_alive(self) -> str | None:
        silence = monotonic() - max(self._turned_at, self.metrics.written_at)
        return f"no progress for {silence:.0f} s" if silence > STUCK_SECONDS else None

    def _has_trouble(self, cause: str) -> float:
        return float(cause in self._troubles)

    def _reply(self, path: str, query: str) -> Reply:
        route = path.removeprefix("/").partition("/")[0]
        return (self._lookups if route in lookups.ROUTES else self._live).reply(path, query)

    def _serve(self) -> None:
        with ExitStack() as stack:
            self.wiring.connect(stack)
            stack.push(self._close_all)
            self._unconnected = None
            while not self._stop.is_set() and self._turn():
                self.metrics.refresh(self._loops.values())
                self._note_turn()

    def _note_turn(self) -> None:
        self._review()
        with suppress(Interrupted):  # Of lost shards, which the loop's next step finds too.
            self._live.turn(self._loops)
        self._desk.serve()
        self._turned_at = now = monotonic()
        if now > self._swept_at + SWEEP_SECONDS:
            self._swept_at = now
            gc.collect(2 if self.not_ready() else 1)

    def _review(self) -> None:
        """Find the troubles, and log each as it begins and ends."""
        found: dict[str, str | None] = dict.fromkeys(CAUSES)
        for partition in self.wiring.partitions():
            failures, loop = self._failures[partition], self._loops.get(partition)
            if loop:
                if loop.ledger.delivered or loop.ledger.found == failures.undelivered:
                    failures.undelivered = None
                found["rejecting"] = found["rejecting"] or loop.health.rejecting
                found["stuck"] = found["stuck"] or loop.health.stuck
            found["retrying"] = found["retrying"] or failures.retrying()
        for cause, reason in found.items():
            if reason and cause not in self._troubles:
                log.error("not ready: %s", reason, extra={"cause": cause})
            elif not reason and cause in self._troubles:
                log.info("the trouble has passed", extra={"cause": cause})
        self._troubles = {cause: reason for cause, reason in found.items() if reason}

    def _turn(self) -> bool:
        """Follow the assignment, then take a step in each loop. False once the source has ended."""
        wiring = self.wiring
        wanted = wiring.partitions()
        for partition in self._loops.keys() - wanted:
            log.info("handing over", extra={"partition": partition})
            with self._recovering(partition):
                self._loops.pop(partition).__exit__(None, None, None)
        for partition in self._failures.keys() - wanted:
            del self._failures[partition]
            self._lookups.holdings.pop(partition, None)
        for partition in wanted:
            if partition not in self._loops and self._may_open(partition):
                with self._recovering(partition):
                    self._open(partition)
        if wiring.membership:
            with suppress(Interrupted):
                wiring.membership.check()
        if not self._loops:
            self._desk.serve(idle=RETRY_SECONDS / 20)
        elif wiring.membership and wiring.reader:
            wiring.reader.fetch()
        for partition, loop in list(self._loops.items()):
            with self._recovering(partition):
                if not loop.step():
                    return False
        return True

    def _may_open(self, partition: int | None) -> bool:
        """Opening takes time, in which the daemon may be stopped or the partition may move on."""
        wiring = self.wiring
        if self._stop.is_set() or partition not in wiring.partitions():
            return False
        if wiring.reader and isinstance(wiring.reader.watcher.failure, Interrupted):
            return False
        return monotonic() >= self._failures[partition].retry_at

    def _open(self, partition: int | None) -> None:
        self._lookups.holdings.pop(partition, None)  # Its trackers go before the others are loaded.
        recent = lookups.RecentEvents()
        observers = {
            "metrics": self.metrics,
            "page": self._live.sink(partition),
            "recent events": recent,
            "desk": self._desk,
        }
        loop = self._loops[partition] = self.wiring.loop(partition, observers).__enter__()
        self._lookups.holdings[partition] = lookups.Holding(loop.graphs, recent)
        self._live.turn(self._loops)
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
            failures, now = self._failures[partition], monotonic()
            failures.reason, failures.retry_at = str(error), now + RETRY_SECONDS
            if loop := self._loops.pop(partition, None):
                self.metrics.counts["recoveries"] += 1
                failures.falls = [*failures.falls, now][-LOOPING_FALLS:]
                failures.undelivered = loop.ledger.sending or failures.undelivered
                loop.__exit__(type(error), error, None)
                if loop.ledger.store and partition is None:
                    # Two daemons must not take turns at fencing each other.
                    loop.ledger.store.check_owner()

    def _close_all(self, *failure: object) -> None:
        for partition in list(self._loops):
            with self._recovering(partition):
                self._loops.pop(partition).__exit__(*failure)
