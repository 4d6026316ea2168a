"""Fit graph-tool's block model, in graph-tool's own interpreter.

python graph_tool_peer.py EDGES.npy RESULT.npz SEED
"""

import sys
import time

import graph_tool.all as gt  # graph_tool.inference alone trips on a circular import
import numpy as np

if __name__ == "__main__":
    edges, result, seed = sys.argv[1:]
    gt.seed_rng(int(seed) + 1)  # 0 would seed from the system
    graph = gt.Graph(directed=False)
    graph.add_edge_list(np.load(edges))
    start = time.perf_counter()
    state = gt.minimize_blockmodel_dl(graph)
    np.savez(result, seconds=time.perf_counter() - start, labels=state.get_blocks().a)
