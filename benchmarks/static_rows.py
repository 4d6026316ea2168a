"""`spectral`, `bayesian` and `sdp`. Each side is timed from a graph of its own kind.

The `bayesian` row needs GRAPH_TOOL_PYTHON, an interpreter that has graph-tool:

    micromamba create -y -p DIR -c conda-forge graph-tool-base    # then DIR/bin/python
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.graphs import Planted, ours, planted
from benchmarks.harness import Row
from shoal.algorithms.scores import accuracy


def _accuracy_row(
    name: str, case: Planted, own: tuple[float, Any], peer: str, theirs: tuple[float, Any]
) -> Row:
    right, other = (accuracy(labels, case.truth) for _, labels in (own, theirs))
    return Row(
        f"{name}, {len(case.edges):,} edges",
        own[0],
        peer,
        theirs[0],
        quality=f"accuracy {right:.4f}, peer {other:.4f}",
    )


def spectral_rows(scale: float, seed: int) -> Iterator[Row]:
    """Against scikit-learn with lobpcg, and its quickest way from vectors to labels."""
    from sklearn.cluster import spectral_clustering

    for size, k in ((1e5, 2), (1e5, 10), (1e6, 20)):
        case = planted(size * scale, seed, k)
        own = ours(case, "spectral", seed, k)
        options = {"eigen_solver": "lobpcg", "assign_labels": "cluster_qr", "random_state": seed}
        with warnings.catch_warnings(action="ignore"):
            peer = case.timed(partial(spectral_clustering, case.matrix(), n_clusters=k, **options))
        yield _accuracy_row(f"spectral, k = {k}", case, own, "scikit-learn lobpcg", peer)


def bayesian_rows(scale: float, seed: int) -> Iterator[Row]:
    """Search and sampling, against graph-tool's search alone."""
    interpreter = os.environ.get("GRAPH_TOOL_PYTHON")
    if not interpreter:
        print("bayesian: skipped, since GRAPH_TOOL_PYTHON is not set", file=sys.stderr)
        return
    for size in (1e4, 1e5):
        case = planted(size * scale, seed)
        own = ours(case, "bayesian", seed)
        with tempfile.TemporaryDirectory() as folder:
            edges, result = Path(folder, "edges.npy"), Path(folder, "result.npz")
            np.save(edges, case.edges)
            script = Path(__file__).with_name("graph_tool_peer.py")
            command = [interpreter, "-W", "ignore", script, edges, result, str(seed)]
            subprocess.run(command, check=True)
            with np.load(result) as saved:
                peer = float(saved["seconds"]), saved["labels"]
        yield _accuracy_row("bayesian", case, own, "graph-tool", peer)


def sdp_rows(scale: float, seed: int) -> Iterator[Row]:
    """Ten times the edges, up to 100,000 nodes."""
    k = 4
    small, large = (planted(size * scale, seed, k) for size in (1e5, 1e6))
    (before, _), (seconds, labels) = (ours(case, "sdp", seed, k) for case in (small, large))
    right = accuracy(labels, large.truth)
    yield Row(
        f"sdp, {len(large.edges):,} edges",
        seconds,
        f"itself at {len(small.edges):,}",
        before,
        quality=f"accuracy {right:.4f}",
    )


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {
    "spectral": spectral_rows,
    "bayesian": bayesian_rows,
    "sdp": sdp_rows,
}
