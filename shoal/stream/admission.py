"""All that can refuse a snapshot's edges. It comes before any change."""

from functools import partial
from typing import Any, NamedTuple

from shoal.errors import ShoalError
from shoal.state.budget import NODE_BYTES
from shoal.state.edges import Edges, as_edges
from shoal.state.method import Context, Method
from shoal.stream.changes import growth_bounds, with_removals
from shoal.stream.scattered import Scattered

# Both ends of two such snapshots can be counted in 32 bits.
MOST_EDGES = 500_000_000


class Room(NamedTuple):
    """A tracker's state, and its budget of `memory`."""

    context: Context
    method: Method
    node_bytes: int
    memory: int

    def needed(self, pairs: int, nodes: int) -> int:
        """The bytes of the state with so many more."""
        return self.node_bytes + nodes * NODE_BYTES + self.method.pair_bytes(pairs)

    def check(self, edges: Edges) -> None:
        """Lasting edges are never evicted, so those that would not fit are refused."""
        for pairs, nodes in growth_bounds(edges, self.context, self.method):
            needed = self.needed(pairs, nodes)
            if needed <= self.memory or max(pairs, nodes) <= 0:
                return
        raise ShoalError(
            f"these lasting edges need {-(-needed >> 20):,} MiB, and the memory budget is "
            f"{self.memory >> 20:,} MiB. None was dropped or added: raise the budget"
        )


def admitted(edges: Any, removed: Any, bipartite: bool | None, room: Room) -> Edges | Scattered:
    """A snapshot as columns."""
    context = room.context
    if isinstance(edges, Scattered):  # Its source has checked the rows.
        _check_size(edges.size)
        if context.lasting and room.needed(edges.size, 2 * edges.size) > room.memory:
            room.check(edges.gathered())
        return edges
    read = partial(as_edges, directed=context.directed, bipartite=bipartite)
    rows = read(edges) if removed is None else with_removals(read(edges), read(removed))
    _check_size(len(rows.source))
    if context.lasting:
        room.check(rows)
    elif rows.removed is not None and rows.removed.any():
        raise ShoalError(
            f"row {rows.removed.argmax()} (counting from 0) removes an edge, but these edges "
            "are taken as contacts: set `lasting` for edges that stay until removed"
        )
    return rows


def _check_size(edges: int) -> None:
    if edges > MOST_EDGES:
        raise ShoalError(f"a snapshot may have {MOST_EDGES:,} edges: use shorter windows")
