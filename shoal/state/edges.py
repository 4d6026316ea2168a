"""Edges as callers hold them, turned into columns."""

from typing import Any, NamedTuple

import numpy as np


class Edges(NamedTuple):
    """Aligned columns. Ids are an int64 NumPy array or an Arrow string array, without nulls."""

    source: Any
    target: Any
    weight: np.ndarray | None = None


def as_edges(edges: Any) -> Edges:
    """Read an (m, 2) array of integer ids."""
    if isinstance(edges, Edges):
        return edges
    array = np.asarray(edges, dtype=np.int64).reshape(-1, 2)
    return Edges(array[:, 0], array[:, 1])
