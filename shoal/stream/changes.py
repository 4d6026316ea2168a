"""Additions and removals of lasting edges, as one list of changes."""

import numpy as np

from shoal.errors import ShoalError
from shoal.state.columns import join_ids, same_kind
from shoal.state.edges import Edges


def with_removals(added: Edges, removed: Edges) -> Edges:
    """The removals, and then the additions."""
    if removed.removed is not None:
        raise ShoalError("`removed` lists edges alone: give a table with `op` as `edges`")
    parts, count = (removed, added), len(removed.source)
    if not count:
        return added
    source, target = same_kind([join_ids([part[end] for part in parts]) for end in (0, 1)])
    weight = None if added.weight is None else np.concatenate([np.ones(count), added.weight])
    own = np.zeros(len(added.source), bool) if added.removed is None else added.removed
    originals = added.originals
    if isinstance(added.source, np.ndarray) and not isinstance(source, np.ndarray):
        originals = {str(node): node for node in [*added.source.tolist(), *added.target.tolist()]}
    return Edges(source, target, weight, originals, np.concatenate([np.ones(count, bool), own]))
