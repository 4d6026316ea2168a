"""Faults that stop results while the stream is still read: bad records, and time that stands."""

import logging
from collections.abc import Mapping
from time import monotonic

from shoal.stream.clock import Clock
from shoal.stream.durations import SECOND
from shoal.stream.graphs import Graph
from shoal.stream.protocols import Batch, Kept, Rejected, Source

log = logging.getLogger(__name__)

# Seconds between log lines about bad records. The dead letters have them all.
COMPLAINT_GAP = 10

# The share of bad records is taken over about this many, and means nothing below the next many.
RECENT_RECORDS = 100
FEW_RECORDS = 4

# A window is stuck after this many times the longest that it should wait, and these seconds.
STUCK_WAITS = 3
STUCK_SECONDS = 15.0

_KEPT = 1 - 1 / RECENT_RECORDS


class Health:
    """The loop's thread feeds it. Any thread may read `rejecting` and `stuck`."""

    def __init__(self, source: Source) -> None:
        self.stuck: str | None = None
        self._source = source
        self._good = self._bad = self._complain_at = 0.0
        self._reason = ""

    @property
    def rejecting(self) -> str | None:
        if self._bad > max(self._good, FEW_RECORDS):
            return f"most records are dead letters; the last: {self._reason}"
        return None

    def accept(self, batch: Batch | Kept) -> None:
        kept = _KEPT**batch.size
        self._good, self._bad = self._good * kept + (1 - kept) * RECENT_RECORDS, self._bad * kept

    def reject(self, record: Rejected) -> None:
        self._good, self._bad = self._good * _KEPT, self._bad * _KEPT + 1
        self._reason = record.reason
        if monotonic() > self._complain_at:
            place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
            log.warning("a bad record goes to the dead letters: %s", record.reason, extra=place)
            self._complain_at = monotonic() + COMPLAINT_GAP

    def watch(self, graphs: Mapping[str | None, Graph], clock: Clock) -> None:
        """See whether edges wait for a window that does not close."""
        stuck = None
        for graph in graphs.values():
            windows = graph.windows
            floor = windows.floor()
            if not windows.open or not floor <= min(windows.open) <= windows.front():
                graph.waiting = None
                continue
            if graph.waiting is None or graph.waiting[0] != floor:
                graph.waiting = floor, clock.now
            usual = (windows.size + windows.lateness()) / SECOND + clock.idle
            if clock.now - max(graph.waiting[1], clock.since) > STUCK_WAITS * usual + STUCK_SECONDS:
                slowest = min(windows.lanes, key=lambda number: windows.lanes[number]["floor"])
                topic, partition = self._source.name(slowest)
                stuck = (
                    f"no window closes, because time stands still in partition {partition} of "
                    f"{topic}: check its producers' clocks, open transactions and the time's unit"
                )
        self.stuck = stuck
