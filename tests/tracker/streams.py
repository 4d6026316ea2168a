"""Streams whose groups are beyond doubt, and ways to compare what a tracker makes of them."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from shoal import Tracker

KINDS = ("directed", "bipartite", "lasting")
each_kind = pytest.mark.parametrize(
    "kinds",
    [dict(zip(KINDS, flags, strict=True)) for flags in product([False, True], repeat=3)],
    ids=lambda kinds: "+".join(kind for kind in kinds if kinds[kind]) or "plain",
)

NODES, GROUPS = 90, 3
TEAMS, DIVISIONS = np.arange(360) // 20, np.arange(360) // 120


def cliques(*groups):
    return [pair for group in groups for pair in combinations(group, 2)]


def drawn(rng, chance, ordered=False):
    """Each pair, with its chance in a dense matrix."""
    hit = rng.random(chance.shape) < chance
    np.fill_diagonal(hit, False)
    return np.argwhere(hit if ordered else np.triu(hit))


def nested(steps, seed=0, teams=TEAMS):
    """Snapshots of 18 teams in 3 divisions."""
    rng, divisions = np.random.default_rng(seed), teams // 6
    chance = np.where(divisions[:, None] == divisions, 0.008, 0.0003)
    chance[teams[:, None] == teams] = 0.2
    return [drawn(rng, chance) for _ in range(steps)]


def log_of(kinds, steps=12, seed=0):
    """A weighted log in which a node's group is its id modulo `GROUPS`, and a two-mode graph's
    target is in the group after that. Each step of a lasting log also ends a tenth of the edges."""
    rng, ids, live, rows = np.random.default_rng(seed), np.arange(NODES), {}, []
    same = ids[:, None] % GROUPS == (ids + kinds.get("bipartite", False)) % GROUPS
    for time in range(steps):
        chance = np.where(same, 0.5 if time == 0 else 0.1, 0.003)
        for pair in [pair for pair in live if kinds.get("lasting") and rng.random() < 0.1]:
            rows.append((time, *pair, live.pop(pair), "remove"))
        for pair in map(tuple, drawn(rng, chance, ordered(kinds)).tolist()):
            if not kinds.get("lasting") or pair not in live:
                live[pair] = float(rng.integers(1, 9))
                rows.append((time, *pair, live[pair], "add"))
    return pd.DataFrame(rows, columns=["time", "source", "target", "weight", "op"])


def groups_of(kinds):
    """The true communities of `log_of`, as `found` gives them."""
    if not kinds.get("bipartite"):
        return {frozenset(range(group, NODES, GROUPS)) for group in range(GROUPS)}
    keys = list(product(["source", "target"], range(NODES)))
    return sets({key: (key[1] + (key[0] == "target")) % GROUPS for key in keys})


def ordered(kinds):
    return bool(kinds.get("directed") or kinds.get("bipartite"))


def snapshots(log):
    return [rows for _, rows in log.groupby("time")]


def fed(stream, **settings):
    tracker = Tracker(**settings)
    for edges in stream:
        tracker.update(edges)
    return tracker


def sets(labels):
    """Communities as sets of nodes, from a dict or an array of labels."""
    labels = labels if isinstance(labels, dict) else dict(enumerate(labels.tolist()))
    return {frozenset(n for n in labels if labels[n] == one) for one in set(labels.values())}


def found(tracker, level="main"):
    return sets(tracker.partition(level).to_dict())


def pairs_of(tracker):
    """Each remembered pair's weight."""
    ties = tracker.ties()
    ends = zip(ties.source, ties.target, strict=True)
    keys = ends if ordered(tracker.settings) else (tuple(sorted(pair)) for pair in ends)
    return dict(zip(keys, ties.weight, strict=True))


def saved(tracker, folder):
    """The bytes of its checkpoint, which is all of its state."""
    tracker.save(path := folder / "tracker.shoal")
    return path.read_bytes()
