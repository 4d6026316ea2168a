"""Communities of one graph."""

from typing import Any

import numpy as np

from shoal.algorithms.graph import Graph
from shoal.algorithms.static import modularity, spectral


def cluster(
    graph: Graph, method: str, k: int | None = None, seed: int = 0, **options: Any
) -> np.ndarray:
    """Label each node, as int32."""
    methods: dict[str, Any] = {
        "leiden": modularity.leiden,
        "louvain": modularity.louvain,
        "spectral": spectral.spectral,
    }
    return methods[method](graph, k, seed, **options)
