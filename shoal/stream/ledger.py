"""Writes, commits and checkpoints, in the order that loses nothing and repeats nothing."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from time import monotonic

from shoal.errors import ShoalError
from shoal.state.checkpoint import Tree
from shoal.state.store import Store, Unwritable
from shoal.stream.graphs import Graph
from shoal.stream.journal import Journal
from shoal.stream.protocols import Rejected, Sink, Snapshot, Source, TransactionalSink
from shoal.stream.windows import Skip

log = logging.getLogger(__name__)

# Seconds between commits: ten times what the last one took, within these bounds. A stream that
# is behind takes the longest, and so spends little of its time on them.
COMMIT_SPACING = 10
SHORTEST_COMMIT_GAP = 0.1
LONGEST_COMMIT_GAP = 1.0


class Ledger:
    """Keeps the source, the graphs and the sinks at points from which they can resume together."""

    def __init__(
        self,
        source: Source,
        sinks: Sequence[Sink],
        graphs: dict[str | None, Graph],
        store: Store | None,
        checkpoint_every: float,
    ) -> None:
        self.journal = Journal(os.urandom(8).hex())
        self.behind = False
        """Whether the source has a backlog, so that throughput matters more than delay."""
        self._source = source
        self._sinks = sinks
        self._plain = [sink for sink in sinks if not isinstance(sink, TransactionalSink)]
        self._transactional = next((s for s in sinks if isinstance(s, TransactionalSink)), None)
        self._graphs = graphs
        self.store = store
        self._checkpoint_every = checkpoint_every
        self._uncommitted = self._unsaved = False
        self._saved_position = None
        self._committing_since: float | None = None
        self._commit_at = self._checkpoint_at = 0.0

    def open(self, stack: ExitStack, window: int, shared: bool) -> None:
        """Resume from the last checkpoint, or make the first. `stack` closes what is opened."""
        # 1. Take the store, so that an earlier owner saves no more.
        saved = stack.enter_context(self.store).load() if self.store else None
        if saved:
            self.journal.run = saved["run"]
            self._graphs.update((key, Graph.from_state(window, g)) for key, g in saved["graphs"])
        # 2. Go back to its positions. Opening a transactional sink fences the earlier owner.
        stack.callback(self._source.close)
        self._source.open(saved and saved["source"])
        for place, sink in enumerate(self._sinks):
            sink.open(saved["sinks"][place] if saved else None)
            stack.push(lambda failure, *_, sink=sink: sink.close(not failure))  # type: ignore[misc]
        # 3. Learn what was committed after the checkpoint.
        if self._transactional:
            self._read_mark(self._transactional.mark(), resumed=bool(saved), shared=shared)
        # 4. A new run claims the output and then saves its start, before it writes anything.
        if self.store and not saved:
            if self._transactional:
                self._transactional.commit(self.journal.opening_mark())
            self.store.save(self._state())
        self._checkpoint_at = monotonic() + self._checkpoint_every

    def write(self, window: int, snapshot: Snapshot) -> None:
        for sink in self._plain:
            sink.write(snapshot)
        if self._transactional and window > self.journal.last_written(snapshot.key):
            self._transactional.write(snapshot)
            self.journal.written[snapshot.key] = window
            self._uncommitted = True
        self._unsaved = True

    def reject(self, record: Rejected) -> None:
        for sink in self._plain:
            sink.reject(record)
        if self._transactional and record.offset > self.journal.rejected.get(record.lane, -1):
            self._transactional.reject(record)
            self.journal.rejected[record.lane] = record.offset
            self._uncommitted = True

    def note(self, key: str | None, skip: Skip) -> None:
        """Record a skip, which is committed with the first output that depends on it."""
        if self._transactional and self.store:
            self.journal.note(key, skip)

    def keep_up(self, now: float) -> None:
        """Commit, and save a checkpoint, if it is time to."""
        if now < self._commit_at:
            return
        if now >= self._checkpoint_at:
            self.checkpoint()
        else:
            self.commit()

    def commit(self) -> None:
        started = monotonic()
        if self._transactional and self._uncommitted:
            self._committing_since = started
            self._transactional.commit(self.journal.to_mark(self.store))
            self._uncommitted, self._committing_since = False, None
            if self.store:
                self.store.drop_old_journals()
        for sink in self._plain:
            sink.flush()
        now = monotonic()
        gap = min(max(COMMIT_SPACING * (now - started), SHORTEST_COMMIT_GAP), LONGEST_COMMIT_GAP)
        self._commit_at = now + (LONGEST_COMMIT_GAP if self.behind else gap)

    def committing_for(self) -> float:
        """The seconds that the commit under way has taken so far. Any thread may ask."""
        since = self._committing_since
        return 0.0 if since is None else monotonic() - since

    def checkpoint(self) -> None:
        """Commit, then save. If the store fails the stream goes on, with more to replay."""
        due = self.store and (self._unsaved or self._source.position() != self._saved_position)
        # The mark must hold every skip that the checkpoint does, in case the one before is needed.
        self._uncommitted |= bool(due)
        self.commit()
        if self.store and due:
            state = self._state()
            try:
                self.store.save(state)
            except Unwritable as error:
                log.error("%s; going on from the last checkpoint", error)
            else:
                self._unsaved, self._saved_position = False, state["source"]
                self.journal.trim(self._graphs)
                self._source.acknowledge()
        elif self.store:
            self.store.confirm()
        self._checkpoint_at = monotonic() + self._checkpoint_every

    def _state(self) -> Tree:
        return {
            "run": self.journal.run,
            "source": self._source.position(),
            "sinks": [sink.position() for sink in self._sinks],
            "graphs": [[key, graph.state()] for key, graph in self._graphs.items()],
        }

    def _read_mark(self, mark: str | None, resumed: bool, shared: bool) -> None:
        if mark is None:
            if resumed:
                log.warning("the broker has no mark: output after the checkpoint is written again")
        elif self.journal.read_mark(mark, self.store):
            return
        elif resumed:
            raise ShoalError(
                f"another daemon, with other checkpoints than {self.store}, has taken over this "
                "output: give each daemon a sink topic of its own"
            )
        elif shared and not Journal.is_opening(mark):
            raise ShoalError(
                f"this group has written output, but {self.store} has no checkpoint: all workers "
                "must share one checkpoint.path. To start afresh, choose another source.group"
            )
        else:
            log.warning("no checkpoint of the run that wrote to this sink before: starting afresh")
