"""Which communities are due for a review, and when the next one is."""

import math

import numpy as np

from shoal.auto.constants import C
from shoal.auto.dividing import MANY
from shoal.auto.engine import Engine

# A search of this many entries takes about as long as its fixed overhead.
SMALL = 5000
# Fruitless searches grow at most this many times rarer.
LONGEST = 64
# In a large graph, recent ties are reviewed at most this many times more rarely: every 45 rounds.
MOST_STRETCH = 3.75


def stretch(engine: Engine) -> float:
    """How many times rarer than usual the reviews that no budget limits are, in a large graph."""
    return min(max(engine.reviews, 1), MOST_STRETCH)


def interval(engine: Engine) -> float:
    """The rounds between two reviews of a community's recent ties."""
    return C.recent * stretch(engine)


def news_due(engine: Engine) -> np.ndarray:
    """The novelty that each community gains in that interval."""
    members = engine.population * engine.volumes / max(engine.volumes.sum(), 1)
    return interval(engine) * np.maximum(members, 1)


def recent_share(engine: Engine) -> float:
    """The share of the ties that are recent."""
    return min(C.recent * engine.population / engine.ties.entries, 1)


def due_lately(engine: Engine, elapsed: float) -> list[np.ndarray]:
    """The lots whose recent ties are due. In a large graph, communities take turns."""
    if engine.ties.lasting or engine.ties.clock <= C.recent:
        return []
    overdue = engine.labels.communities["news"] / news_due(engine)
    share = recent_share(engine)
    budget = max(elapsed / interval(engine) * engine.costs(share).sum(), C.job / 2)
    return _lots(engine, overdue, budget, share)


def due_in_full(engine: Engine, credit: float) -> list[np.ndarray]:
    """The lots whose whole memory is due, as far as the credit goes. So is that of a community
    that has grown by a third since its review, or doubled while a large graph's memory fills."""
    records = engine.labels.communities
    overdue = (records["unsearched"] + 1e-9) / np.maximum(records["patience"], 1e-9)
    filling = engine.large and engine.ties.horizon < C.recent
    growth = (engine.costs() / records["volume"] - 1) * (1 if filling else C.change)
    return _lots(engine, np.maximum(overdue, growth), credit)


def unread(engine: Engine, credit: float) -> list[np.ndarray]:
    """The lots of communities that are new or have a new suspect, as far as the credit goes."""
    return _lots(engine, 1.0 * (engine.labels.communities["patience"] == 0), credit)


def clear(engine: Engine, lot: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Which communities of a lot stand out plainly. One that is alone never does, nor do those
    that show mostly in marks."""
    membership, sizes = engine.context.membership, engine.sizes
    confidence = membership.confidence.take(members)
    sure = np.bincount(membership.labels.take(members), confidence, len(sizes))
    return (sure[lot] > C.clear * sizes[lot]) & (engine.count > 1 and not engine.blind)


def keen(engine: Engine, lot: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Which communities of a lot to search for faint structure: only those that are a fair part
    of the graph, since that is slow."""
    changed = engine.changed_lately(members)
    changed = np.bincount(engine.context.membership.labels[members], changed, len(engine.sizes))
    large = engine.volumes[lot] * MANY > engine.volumes.sum()
    return ~clear(engine, lot, members) & (changed[lot] == 0) & large


def patience(engine: Engine, fruitless: np.ndarray | int) -> np.ndarray:
    """The novelty after which to search again, as a share of the ties. It grows with each search
    that finds nothing, unless the graph is small and its memory still filling."""
    longest = LONGEST if engine.ties.horizon else min(max(engine.ties.entries / SMALL, 1), LONGEST)
    return C.growth * np.minimum(C.change ** np.minimum(fruitless, 8), longest)


def _lots(
    engine: Engine, overdue: np.ndarray, budget: float, share: float = 1.0
) -> list[np.ndarray]:
    """Communities in lots that each make a job, most overdue first. Once one is due, those that
    are nearly due come along, or all if they fill less than a job. A suspect joins its accuser.
    A job reads this `share` of its communities' ties."""
    suspects = engine.labels.communities["suspect"]
    ready = (engine.sizes > 0) & (engine.labels.communities["unsearched"] >= 0)
    overdue = overdue * (ready & (engine.volumes > 0))
    if overdue.max(initial=0) < 1:
        return []
    order = np.argsort(-overdue, kind="stable")[: np.count_nonzero(overdue > 0.75)]
    costs = engine.costs(share)
    order = order[: np.searchsorted(costs[order].cumsum(), budget) + 1]
    if engine.reviews < 1:
        order = np.flatnonzero(ready)
    pairs = np.column_stack([order, suspects[order]])
    pairs = pairs[np.argsort(pairs[:, 1] < 0, kind="stable")].ravel()
    pairs = pairs[(pairs >= 0) & ready[pairs]]
    order = pairs[np.sort(np.unique(pairs, return_index=True)[1])]
    costs = costs[order]
    # The jobs are alike in size, and come in twos, since they run side by side.
    count = 2 * math.ceil(costs.sum() / (1.25 * C.job)) if engine.reviews > 1 / 2 else 1
    breaks = np.diff((costs.cumsum() - costs / 2) * count // costs.sum()) > 0
    return np.split(order, np.flatnonzero(breaks & (suspects[order[:-1]] != order[1:])) + 1)
