"""A snapshot that lies in pieces on the shards. Each sends its edges to their ends' owners."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.algorithms.arrays import distinct
from shoal.cluster.crew import Crew, Group, Site
from shoal.cluster.owners import by_ends
from shoal.state.edges import Edges, joined_ends
from shoal.state.index import NO_SLOTS
from shoal.state.pieces import Piece, distinct_ids
from shoal.stream.piles import Pile, Rows, as_edges

Lanes = dict[int, Rows]
"""Rows by lane. As in a `Pile`, their order is that of time if they have it, and then of lane."""

GROUP = "edges"


class Scattered:
    """The coordinator's handle on so many rows. It is used as a `Piece` is, and has none itself."""

    source = target = NO_SLOTS
    weight = removed = None

    def __init__(self, crew: Crew, size: int, originals: Any = None) -> None:
        self.size, self._sites, self._originals = size, Group(crew, GROUP), originals or {}

    @classmethod
    def of(cls, crew: Crew, edges: Edges) -> Scattered:
        """Deal out edges that the coordinator was given."""
        rows = Rows(edges.source, edges.target, None, edges.weight, edges.removed)
        bounds = pairwise(rows.size * index // crew.count for index in range(crew.count + 1))
        shares = {index: [{index: _alone(rows.cut(*ends))}] for index, ends in enumerate(bounds)}
        Group(crew, GROUP).post_to(Depot.keep, shares)
        return cls(crew, rows.size, edges.originals)

    def strangers(self) -> Edges | None:
        return _joined(self._sites.each(Depot.strangers), self._originals)

    def settle(self) -> tuple[np.ndarray, Edges | None]:
        return _all_settled(self._sites.each(Depot.settle))

    def gathered(self) -> Edges:
        """All the rows, on the coordinator."""
        return as_edges(_in_order(self._sites.each(Depot.kept)))


class Depot:
    """A site's edges: those that it has read, and those that it has been sent."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._kept: list[Lanes] = []
        """The last is dealt with first: after a gap, an empty snapshot goes before the one read."""
        self._pieces: dict[int, Piece] = {}
        self._received: list[Lanes] = []

    def keep(self, lanes: Lanes) -> None:
        self._kept.append(lanes)

    def kept(self) -> Lanes:
        return {lane: _alone(rows) for lane, rows in self._kept[-1].items()}

    def strangers(self) -> Edges | None:
        index = self._site.held["index"]
        self._pieces = {lane: Piece(as_edges(rows), index) for lane, rows in self._kept[-1].items()}
        found = _joined([piece.strangers() for piece in self._pieces.values()])
        return found and Edges(distinct_ids(found.source), distinct_ids(found.target))

    def settle(self) -> tuple[np.ndarray, Edges | None]:
        crew, settled = self._site.crew, [piece.settle() for piece in self._pieces.values()]
        shares: list[Lanes] = [{} for _ in range(crew.count)]
        for lane, piece in self._pieces.items():
            rows = self._kept[-1][lane]._replace(source=piece.source, target=piece.target)
            for share, own in zip(shares, by_ends(*rows[:2], crew.count), strict=True):
                share[lane] = rows.take(own)
        self._kept.pop()
        self._pieces = {}
        Group(crew, GROUP).ask(Depot.receive, {n: [own] for n, own in enumerate(shares) if own})
        return _all_settled(settled)

    def receive(self, lanes: Lanes) -> None:
        self._received.append(lanes)

    def received(self) -> Rows:
        """Take the rows of slots that all the sites have sent."""
        received, self._received = self._received, []
        return _in_order(received)


def _in_order(parts: list[Lanes]) -> Rows:
    pile = Pile()
    for lanes in parts:
        for lane, rows in lanes.items():
            pile.add(lane, rows)
    return pile.rows() if pile.lanes else Rows(NO_SLOTS, NO_SLOTS)


def _all_settled(parts: list[tuple[np.ndarray, Edges | None]]) -> tuple[np.ndarray, Edges | None]:
    return distinct(NO_SLOTS, *(slots for slots, _ in parts)), _joined([void for _, void in parts])


def _joined(parts: list[Edges | None], originals: Any = None) -> Edges | None:
    if not (found := [part for part in parts if part is not None]):
        return None
    source, target = joined_ends(found)
    return Edges(source, target, originals=originals or {})


def _alone(rows: Rows) -> Rows:
    """Rows that can travel without the larger arrays that they are cut from."""

    def alone(column: Any) -> Any:
        if isinstance(column, pa.Array):
            return pa.concat_arrays([column])
        return None if column is None else np.ascontiguousarray(column)

    return Rows(*map(alone, rows))
