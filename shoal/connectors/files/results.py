"""Results as tables: rows of labels, and the spells that nodes spent in communities."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.state.partition import Partition, make_frame
from shoal.stream.messages import CONFIDENCE_DIGITS
from shoal.stream.protocols import Sink, Snapshot


class Labels(NamedTuple):
    """Some rows of output. Whatever is None has no column."""

    time: Any
    partition: Partition
    level: int | None = None
    key: str | None = None

    def names(self) -> list[str]:
        present = {"time": self.time, "node": 0, "side": self.partition.side, "community": 0}
        present |= {"confidence": 0, "level": self.level, "key": self.key}
        return [name for name, value in present.items() if value is not None]


NO_LABELS = Labels(
    0, Partition(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))
)


def labels_of(snapshot: Snapshot, levels: Any, retract: bool = True) -> list[Labels]:
    """The rows for pairs of level and partition. With `retract`, forgotten nodes first get -1."""
    gone, side = snapshot.update.forgotten, snapshot.update.forgotten_side
    parts = []
    for level, partition in levels:
        if retract and len(gone):
            none = Partition(gone, np.full(len(gone), -1), np.full(len(gone), np.nan), side)
            parts.append(Labels(snapshot.time, none, level, snapshot.key))
        if len(partition):
            parts.append(Labels(snapshot.time, partition, level, snapshot.key))
    return parts


def label_columns(parts: list[Labels]) -> dict[str, np.ndarray]:
    """Rows of labels, end to end."""
    parts = parts or [NO_LABELS]
    sizes = [len(part.partition) for part in parts]
    fields = {"node": "nodes", "side": "side", "community": "labels", "confidence": "confidence"}
    return {
        name: np.concatenate([getattr(part.partition, fields[name]) for part in parts])
        if name in fields
        else np.repeat([getattr(part, name) for part in parts], sizes)
        for name in parts[0].names()
    }


def label_table(parts: list[Labels]) -> pa.Table:
    """Rows of labels for a file, with the same types whatever the rows."""
    columns = label_columns(parts)
    columns["confidence"] = columns["confidence"].astype(float).round(CONFIDENCE_DIGITS)
    if "time" in columns:
        columns["time"] = columns["time"].astype(float)
    return make_frame(columns, "pyarrow")


class Spells(Sink):
    """Keeps the moves of a run, whatever it emits, to tell each node's stays in communities."""

    def __init__(self, level: Any = "main") -> None:
        self._level = level
        self._moves: list[Labels] = []
        self._levels: dict[str | None, int] = {}

    def write(self, snapshot: Snapshot) -> None:
        update, key = snapshot.update, snapshot.key
        if self._level != "all":
            self._moves += labels_of(snapshot, [(None, update.changed_at(self._level))])
            return
        self._moves += labels_of(snapshot, enumerate(map(update.changed_at, range(update.levels))))
        ended = range(update.levels, self._levels.get(key, 0))
        self._moves += [Labels(snapshot.time, NO_LABELS.partition, level, key) for level in ended]
        self._levels[key] = update.levels

    def columns(self) -> dict[str, np.ndarray]:
        """A row for each stay, in order of `since`. `until` is NaN for one that has not ended."""
        columns = label_columns([move for move in self._moves if len(move.partition)])
        communities = columns["community"].tolist()
        until: list[float] = []
        current: dict[Any, dict[Any, int]] = {}
        for time, partition, level, key in self._moves:
            rows = current.setdefault((key, level), {})
            for ended in [] if len(partition) else current.pop((key, level)).values():
                until[ended] = time
            for node, label in partition.to_dict().items():
                if node in rows and communities[rows[node]] == label:
                    communities[len(until)] = -1
                else:
                    if node in rows:
                        until[rows[node]] = time
                    rows[node] = len(until)
                until.append(np.nan)
        names = {k: columns.pop(k) for k in ("node", "side", "community") if k in columns}
        times = {"since": columns["time"].astype(float), "until": np.array(until, float)}
        rest = {name: columns[name] for name in ("level", "key") if name in columns}
        stays = np.array(communities, np.int64) >= 0
        return {name: column[stays] for name, column in (names | times | rest).items()}
