"""Edges that wait for their window to close."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.state.checkpoint import Tree
from shoal.state.columns import join_ids, same_kind
from shoal.state.edges import Edges

# A piece costs a kilobyte or two whatever it holds, so this many small ones are joined into one.
SMALL_PIECES = 32
SMALL_ROWS = 4_096

# Arrow's plain strings have 32-bit offsets.
MOST_PLAIN_TEXT = 2**31 - 1


class Rows(NamedTuple):
    """Aligned columns, as in a `Batch`. Times are kept only where the order of edges counts."""

    source: Any
    target: Any
    time: Any = None
    weight: np.ndarray | None = None
    removed: np.ndarray | None = None

    @property
    def size(self) -> int:
        return len(self.source)

    def cut(self, start: int, stop: int | None) -> Rows:
        return Rows(*(None if column is None else column[start:stop] for column in self))

    def take(self, places: np.ndarray) -> Rows:
        return Rows(*(None if column is None else column.take(places) for column in self))

    def state(self) -> Tree:
        return self._asdict() | {"source": _pack(self.source), "target": _pack(self.target)}

    @classmethod
    def from_state(cls, tree: Tree) -> Rows:
        return cls(**tree | {"source": _unpack(tree["source"]), "target": _unpack(tree["target"])})


def joined(pieces: Sequence[Rows]) -> Rows:
    """Pieces end to end. Where only some have weights or removals, the others have 1 and none."""
    if len(pieces) == 1:
        return pieces[0]

    def column(values: Sequence[Any], default: Any) -> Any:
        if all(value is None for value in values):
            return None
        pairs = zip(values, pieces, strict=True)
        return np.concatenate([np.full(p.size, default) if v is None else v for v, p in pairs])

    source, target, time, weight, removed = zip(*pieces, strict=True)
    ids = _joined_ids(source), _joined_ids(target)
    return Rows(*ids, column(time, 0), column(weight, 1.0), column(removed, False))


class Pile:
    """The edges of one window, by lane, so that their order does not depend on the polls."""

    __slots__ = ("lanes", "late", "size", "text_bytes")

    def __init__(self) -> None:
        self.lanes: dict[int, list[Rows]] = {}
        self.size = self.late = self.text_bytes = 0

    def add(self, lane: int, rows: Rows) -> None:
        self.text_bytes += _text_bytes(rows.source) + _text_bytes(rows.target)
        self.size += rows.size
        pieces = self.lanes.setdefault(lane, [])
        pieces.append(rows)
        small = pieces[-SMALL_PIECES:]
        if len(small) == SMALL_PIECES and all(piece.size < SMALL_ROWS for piece in small):
            pieces[-SMALL_PIECES:] = [joined(small)]

    def rows(self) -> Rows:
        """In order of time if that is kept, then of lane, then of arrival."""
        rows = joined([piece for lane in sorted(self.lanes) for piece in self.lanes[lane]])
        if rows.time is not None and (rows.time[1:] < rows.time[:-1]).any():
            return rows.take(np.argsort(rows.time, kind="stable"))
        return rows

    def by_lane(self) -> dict[int, Rows]:
        return {lane: joined(pieces) for lane, pieces in self.lanes.items()}

    def state(self) -> Tree:
        lanes = [[lane, rows.state()] for lane, rows in self.by_lane().items()]
        return {"lanes": lanes, "late": self.late}


def as_edges(rows: Rows) -> Edges:
    source, target = same_kind([rows.source, rows.target])
    return Edges(source, target, rows.weight, removed=rows.removed)


def _joined_ids(columns: Sequence[Any]) -> Any:
    if all(isinstance(column, np.ndarray) for column in columns):
        return join_ids(list(columns))
    texts = same_kind(list(columns))
    if sum(map(_text_bytes, texts)) > MOST_PLAIN_TEXT or len({text.type for text in texts}) > 1:
        texts = [text.cast(pa.large_string()) for text in texts]
    return pa.concat_arrays(texts)


def _offsets(ids: Any) -> np.ndarray:
    width = np.dtype(np.int32 if ids.type == pa.string() else np.int64)
    return np.frombuffer(ids.buffers()[1], width, len(ids) + 1, width.itemsize * ids.offset)


def _text_bytes(ids: Any) -> int:
    if isinstance(ids, np.ndarray):
        return 0
    ends = _offsets(ids)
    return int(ends[-1] - ends[0])


def _pack(ids: Any) -> Any:
    """A column of ids as part of a checkpoint's tree."""
    if isinstance(ids, np.ndarray):
        return ids
    ends, text = _offsets(ids), np.frombuffer(ids.buffers()[2], np.uint8)
    return {"offsets": ends - ends[0], "text": text[ends[0] : ends[-1]]}


def _unpack(packed: Any) -> Any:
    if isinstance(packed, np.ndarray):
        return packed
    offsets, text = packed["offsets"], packed["text"]
    kind = pa.StringArray if offsets.dtype == np.int32 else pa.LargeStringArray
    return kind.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))
