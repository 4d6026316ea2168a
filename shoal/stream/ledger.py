"""Writes, commits and checkpoints, in the order that loses nothing and repeats nothing."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import islice
from time import monotonic
from typing import Any

from shoal.errors import ShoalError
from shoal.state.checkpoint import Tree
from shoal.state.folder import Unwritable
from shoal.state.store import Store
from shoal.stream import saved as schema
from shoal.stream.durations import SECOND
from shoal.stream.graphs import Graph
from shoal.stream.journal import Begun, Journal, Written
from shoal.stream.protocols import Rejected, Sink, Snapshot, Source, TransactionalSink
from shoal.stream.rules import Rules
from shoal.stream.update import Update
from shoal.stream.watermark import NO_WINDOW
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
        sinks: Mapping[str, Sink],
        graphs: dict[str | None, Graph],
        store: Store | None,
        rules: Rules,
    ) -> None:
        self.journal = Journal(os.urandom(8).hex())
        self.store = store
        self.base = 0
        """Where a new graph's lanes start to count edges: past those of every graph that ended."""
        self.behind = False
        """Whether the source has a backlog, so that throughput matters more than delay."""
        self.found: str | None = None
        """The mark that the output had at the start."""
        self.sending: str | None = None
        """The mark of the output that is being committed, or whose commit failed."""
        self.delivered = False
        """Whether any output has been committed since the start."""
        self._source, self._sinks, self._graphs, self._rules = source, sinks, graphs, rules
        self._plain = [s for s in sinks.values() if not isinstance(s, TransactionalSink)]
        marked = {n: sink for n, sink in sinks.items() if isinstance(sink, TransactionalSink)}
        self._name = next(iter(marked), "")
        self._transactional = marked.get(self._name)
        self.transactional = self._transactional is not None
        self._checkpoint_every = rules.checkpoint_every / SECOND
        self._uncommitted = self._unsaved = False
        self._saved_position = None
        self._committing_since: float | None = None
        self._commit_at = self._checkpoint_at = 0.0

    def open(self, stack: ExitStack) -> None:
        """Resume from the last checkpoint, or make the first. `stack` closes what is opened."""
        # 1. Take the store, so that an earlier owner saves no more.
        saved = self.store and stack.enter_context(self.store).load(schema.current, self._restore)
        positions = dict(saved["sinks"]) if saved else {}
        # 2. See that the output is not another daemon's, before that daemon is fenced.
        self._read_mark(positions, resumed=bool(saved))
        # 3. Go back to the positions. Opening a transactional sink fences the earlier owner.
        stack.callback(self._source.close)
        self._source.open(saved and saved["source"])
        for name, sink in self._sinks.items():
            sink.open(positions.get(name))
            stack.push(lambda failure, *_, sink=sink: sink.close(not failure))  # type: ignore[misc]
        # 4. Learn what was committed after the checkpoint.
        self.found = mark = self._read_mark(positions, resumed=bool(saved))
        unmarked = self.transactional
        if mark and self.store and self.journal.made(mark):
            self.journal.read_mark(mark, self.store)
            unmarked = False
        elif mark:
            log.warning("another run wrote to this sink before: starting afresh there")
        elif self.transactional and self._name in positions:
            log.warning("the sink has no mark: output after the checkpoint is written again")
        for key, graph in self._graphs.items():
            graph.windows.expect(self.journal.skips(key))
            graph.windows.drop_lanes(self._source.has_dropped)
            if saved and (unmarked or saved["output"] != self._rules.output):
                graph.owes = True
                graph.mix(self._rules.output)
        # 5. A run claims an output that is new to it, and saves what is new, before it writes.
        same = saved and (saved["output"], saved["source"]) == self._outline()
        if self.store and (unmarked or not same):
            if self._transactional:
                mark = self.journal.to_mark(self.store) if saved else self.journal.opening_mark()
                self._transactional.commit(mark)
            self.store.save(self._state())
        self._checkpoint_at = monotonic() + self._checkpoint_every

    def reconcile(self, key: str | None, graph: Graph, update: Update) -> bool:
        """Compare a new update, which is in the graph's digest, with what the output has.

        True if it must be written with every label, as after a replay that gave other labels.
        """
        written, made = self.journal.written.get(key, Written()), Written(update.t, graph.digest)
        if update.t <= written.window:
            graph.owes = made != written
            if graph.owes:
                graph.withhold(update)
            else:
                graph.unsent.clear()
            return False
        begun = self.journal.begun.get(key)
        astray = begun is not None and (begun.complete or begun[:2] != made)
        return graph.owes or astray or NO_WINDOW < graph.last < written.window

    def write(self, snapshot: Snapshot, digest: int) -> None:
        key, window, journal = snapshot.key, snapshot.update.t, self.journal
        for plain in self._plain:
            plain.write(snapshot)
        if (sink := self._transactional) and window > journal.last_written(key):
            which = window, digest, snapshot.complete
            begun = journal.begun.get(key)
            done = begun.pieces if begun and begun[:3] == which else 0
            for count, piece in enumerate(islice(sink.pieces(snapshot), done, None), done):
                if sink.full():
                    journal.begun[key] = Begun(*which, count)
                    self.commit()
                sink.add(piece)
                self._uncommitted = True
            journal.begun.pop(key, None)
            journal.written[key] = Written(window, digest)
        self._unsaved = True

    def reject(self, record: Rejected) -> None:
        for plain in self._plain:
            plain.reject(record)
        sink = self._transactional
        if sink and record.offset > self.journal.rejected.get(record.lane, -1):
            if sink.full():
                self.commit()
            sink.reject(record)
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

    def commit(self, always: bool = False) -> None:
        """Publish what was written. The mark goes out with it or, if `always`, alone."""
        started = self._committing_since = monotonic()
        self._source.confirm()
        if self._transactional and (self._uncommitted or always):
            mark = self.journal.to_mark(self.store)
            self.sending = mark if self._uncommitted else None
            self._transactional.commit(mark)
            self.delivered |= self._uncommitted
            self._uncommitted, self.sending = False, None
            if self.store:
                self.store.drop_old_journals()
        self._committing_since = None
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
        self.commit(always=bool(due))
        if self.store and due:
            state = self._state()
            try:
                self.store.save(state)
            except Unwritable as error:
                log.error("%s; going on from the last checkpoint", error)
            else:
                self._unsaved, self._saved_position = False, state["source"]
                self.journal.trim(self._graphs, self.base)
                self._source.acknowledge()
        elif self.store:
            self.store.confirm()
        self._checkpoint_at = monotonic() + self._checkpoint_every

    def _restore(self, saved: Tree) -> None:
        self._graphs.update({key: Graph.from_state(self._rules, g) for key, g in saved["graphs"]})
        self.journal.run, self.base = saved["run"], saved["base"]

    def _outline(self) -> tuple[str, Any]:
        return self._rules.output, self._source.position()

    def _state(self) -> Tree:
        return {
            "run": self.journal.run,
            "base": self.base,
            "output": self._rules.output,
            "source": self._source.position(),
            "sinks": [[name, sink.position()] for name, sink in self._sinks.items()],
            "graphs": [[key, graph.state()] for key, graph in self._graphs.items()],
        }

    def _read_mark(self, positions: dict[str, Any], resumed: bool) -> str | None:
        """The output's mark, unless it shows that this daemon must not write there."""
        mark = self._transactional.mark(positions.get(self._name)) if self._transactional else None
        if mark is None or self.journal.made(mark):
            return mark
        if self._name in positions:
            raise ShoalError(
                f"another daemon, with other checkpoints than {self.store}, has taken over this "
                "output: give each daemon a sink topic of its own"
            )
        if self._rules.by_key and not resumed and not Journal.is_opening(mark):
            raise ShoalError(
                f"this group has written output, but {self.store} has no checkpoint: all workers "
                "must share one checkpoint.path. To start afresh, choose another source.group"
            )
        return mark
