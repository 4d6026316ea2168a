"""The graphs of one partition, by the keys of its records: which there are, and when one ends."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator

import numpy as np

from shoal.connectors.kafka.decoding import Decoded, reject
from shoal.connectors.kafka.settings import Limits
from shoal.stream import saved
from shoal.stream.protocols import Batch, Ended, Item
from shoal.stream.watermark import NO_WINDOW


class Position(saved.Part):
    top: int
    """The latest window that any record has had."""
    ticks: int
    """How often that has risen."""
    heard: list[tuple[str, int]]
    """Each key with the ticks at its last record, the longest silent first."""


class Keys:
    """A graph ends when its partition has begun more than `span` windows since its last record.

    That depends on the order of the records alone, so a replay agrees, and a key whose clock is
    wrong hastens no other's end.
    """

    def __init__(self, limits: Limits, window: int, span: int | None) -> None:
        self._limits, self._window, self._span = limits, window, span
        self._top, self._ticks = NO_WINDOW, 0
        self._heard: OrderedDict[bytes, int] = OrderedDict()

    def restore(self, position: Position) -> None:
        self._top, self._ticks = position.top, position.ticks
        self._heard = OrderedDict((key.encode(), tick) for key, tick in position.heard)

    def position(self) -> dict[str, object]:
        heard = [[key.decode(), tick] for key, tick in self._heard.items()]
        return {"top": self._top, "ticks": self._ticks, "heard": heard}

    def sort(self, decoded: Decoded) -> Iterator[Item]:
        """A batch for each key, cut wherever a graph ends."""
        records, batch = decoded
        assert batch.records is not None
        starts, heard = [*batch.records.tolist(), len(batch.time)], self._heard
        windows = (batch.time // self._window).tolist() if len(records) > 1 else None
        groups: dict[bytes, list[int]] = defaultdict(list)
        for number, record in enumerate(records):
            start, stop, key = starts[number], starts[number + 1], record.key
            if start == stop:
                continue
            if key not in heard and (fault := self._fault(key)):
                yield reject(record, batch.lane, fault)
                continue
            window = windows[stop - 1] if windows else int(batch.time[-1]) // self._window
            rose = window > self._top
            if rose:
                self._top, self._ticks = window, self._ticks + 1
            heard[key] = self._ticks
            heard.move_to_end(key)
            groups[key] += range(start, stop)
            while rose and self._span and self._ticks - next(iter(heard.values())) > self._span:
                yield from _batches(batch, groups)
                yield Ended(heard.popitem(last=False)[0].decode())
        yield from _batches(batch, groups)

    def _fault(self, key: bytes | None) -> str | None:
        """Why a new key gets no graph, if it gets none."""
        limits = self._limits
        if not key:
            return "the record has no key"
        if len(key) > limits.id_bytes:
            return f"the key has {len(key)} bytes, over limits.id_bytes ({limits.id_bytes})"
        if len(self._heard) >= limits.graphs:
            return f"the partition already has limits.graphs ({limits.graphs}) keys"
        try:
            key.decode()
        except UnicodeDecodeError:
            return "the key is not UTF-8"
        return None


def _batches(batch: Batch, groups: dict[bytes, list[int]]) -> Iterator[Batch]:
    """Take the rows out of `groups`."""
    for key, rows in groups.items():
        part = batch if len(rows) == len(batch.time) else batch.take(np.array(rows))
        yield part._replace(key=key.decode())
    groups.clear()
