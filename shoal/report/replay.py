"""Saved labels put into a timeline, which wants each level's changes as an `Update` has them."""

from collections.abc import Sequence

import numpy as np

from shoal.report.moves import MAIN, Level
from shoal.report.names import names_of, parts_of
from shoal.report.timeline import Timeline
from shoal.state.partition import Partition, empty_partition
from shoal.stream.update import Event

NOBODY = empty_partition(np.int64)


class Replay:
    """Output has either one level, numbered None here, or all. It ends a level by giving every
    node -1 there, and has no rows for the main level, or for those past the coarsest."""

    def __init__(self) -> None:
        self.timeline = Timeline()
        self._levels: dict[int, dict[str, tuple[int, float]]] = {}
        """Every node's label and confidence at each level."""
        self._sources: dict[Level, int] = {}
        """The level of the output that each log of the timeline followed last."""

    def move(
        self,
        time: float,
        labels: dict[int | None, Partition],
        forgotten: list[str],
        events: Sequence[Event] = (),
        main: int | None = None,
    ) -> Partition:
        """Add one snapshot's labels, by level. Returns those of the main level."""
        timeline = self.timeline
        for known in self._levels.values():
            for name in forgotten:
                known.pop(name, None)
        for level, changed in labels.items():
            timeline.sided |= changed.side is not None
            if level is not None:
                self._note(level, changed)
        if not self._levels:
            timeline.move(time, {MAIN: labels.get(None, NOBODY)}, forgotten, events)
            return labels.get(None, NOBODY)
        coarsest = max(self._levels)
        sources: dict[Level, int] = {MAIN: coarsest if main is None else main}
        if (logs := max(coarsest + 1, len(self._sources) - 1)) > 1:
            sources |= {level: min(level, coarsest) for level in range(logs)}
        changes = {
            log: labels.get(level, NOBODY) if self._sources.get(log) == level else self._all(level)
            for log, level in sources.items()
        }
        regrouped = timeline.span is not None and coarsest + 1 != timeline.levels
        timeline.move(time, changes, forgotten, events, regrouped)
        timeline.levels, timeline.main, self._sources = coarsest + 1, main, sources
        return changes[MAIN]

    def _note(self, level: int, changed: Partition) -> None:
        known = self._levels.setdefault(level, {})
        rows = zip(changed.labels.tolist(), changed.confidence.tolist(), strict=True)
        known.update(zip(names_of(changed.nodes, changed.side), rows, strict=True))
        if level and all(label < 0 for label, _ in known.values()):
            del self._levels[level]

    def _all(self, level: int) -> Partition:
        known = self._levels[level]
        parts = np.array([parts_of(name, self.timeline.sided) for name in known], object)
        ids, sides = parts.reshape(-1, 2).T
        labels = np.array([label for label, _ in known.values()], np.int64)
        confidence = np.array([confidence for _, confidence in known.values()], np.float32)
        return Partition(ids, labels, confidence, sides if self.timeline.sided else None)
