"""The script that `shoal track` replaces: warm-started Leiden on each snapshot's running sum.

python leiden_script.py LOG WINDOW SEED OUT
"""

import random
import sys
from pathlib import Path

import igraph
import numpy as np


def main(log: str, window: str, seed: str, out: str) -> None:
    random.seed(int(seed))
    rows = np.loadtxt(log, np.int64, usecols=(0, 1, 2))
    ids, ends = np.unique(rows[:, 1:], return_inverse=True)
    _, starts = np.unique(rows[:, 0] // int(window), return_index=True)
    graph = igraph.Graph(len(ids))
    places: dict[tuple[int, int], int] = {}
    weights: list[float] = []
    labels = None
    for snapshot in np.split(np.sort(ends.reshape(-1, 2)), starts[1:]):
        new = []
        for pair in map(tuple, snapshot.tolist()):
            if pair not in places:
                places[pair] = len(weights)
                weights.append(0.0)
                new.append(pair)
            weights[places[pair]] += 1
        if new:
            graph.add_edges(new)
        found = graph.community_leiden("modularity", weights, initial_membership=labels)
        labels = found.membership
    lines = (f"{node},{label}\n" for node, label in zip(ids, labels, strict=True))
    Path(out).write_text("node,community\n" + "".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
