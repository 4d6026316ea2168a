"""Who is searched for a birth, and what becomes of the groups that are found."""

from collections.abc import Callable

import numpy as np

from shoal.algorithms.arrays import distinct, groups
from shoal.auto.births import find_births
from shoal.auto.constants import C
from shoal.auto.engine import Engine
from shoal.auto.frozen import FAR, RECENT_BIN
from shoal.auto.model import Model
from shoal.auto.reader import Reader
from shoal.auto.shards import Shard
from shoal.auto.weighing import SMALL, Births, Suspects
from shoal.state.index import NO_SLOTS

# The rounds whose new ties can make a birth.
BIRTH_WINDOW = 1.5 * C.burst


def thinned(engine: Engine, slots: np.ndarray) -> np.ndarray:
    """Suspects stay for a while. So few known nodes are kept that their ties close no cycle by
    chance."""
    watches, now = engine.labels.watches, engine.ties.clock
    waiting = watches["surprise"][slots] == np.inf
    slots = slots[waiting | (watches["bursting"][slots] > now - C.burst / 2)]
    known = watches["joined"][slots] <= max(now - BIRTH_WINDOW, 1e-9)
    if not engine.grown:
        return slots[~known]
    if np.count_nonzero(known) > (most := int(engine.population * C.suspects) + 64):
        surprises = watches["surprise"][slots]
        return slots[~known | (surprises > np.partition(surprises[known], -most)[-most])]
    return slots


def seek_births(
    engine: Engine, slots: np.ndarray, seed: Callable[[], int]
) -> tuple[np.ndarray, np.ndarray]:
    """Look for small groups among these suspects. Returns those who are still suspects, and those
    of them whose group has yet to show itself whole."""
    labels, now = engine.labels, engine.ties.clock
    births = _search(engine, slots, seed())
    if births:  # Whoever has two new ties to a small group is a suspect too, however busy it is.
        friends = _friends(engine, slots, births.groups, 2)[0]
        if len(more := distinct(slots, friends)) > len(slots):
            slots, births = more, _search(engine, more, seed())
    surprises = labels.watches["surprise"]
    surprises[slots[surprises[slots] == np.inf]] = C.surprise
    if births is None:
        return slots, NO_SLOTS
    born = np.append(births.whole, False)[births.groups]
    waiting = slots[(births.groups >= 0) & ~born]
    surprises[waiting] = np.inf
    if not born.any():
        return slots, waiting
    # A newcomer whose only tie leads to a small group is born with it.
    friends, homes = _friends(engine, slots, np.where(born, births.groups, -1), 1)
    young = labels.watches["joined"][friends] > now - BIRTH_WINDOW
    along = young & (engine.ties.rows["length"][friends] == 1)
    members, homes = (
        np.append(slots[born], friends[along]),
        np.append(births.groups[born], homes[along]),
    )
    for group, rows in enumerate(groups(homes)):
        if len(rows):
            given = births.evidence[group], max(now - BIRTH_WINDOW, 0), now < C.burst, now
            number = labels.bear(members[rows], *given)
            record = labels.communities[number]
            record["inside"], record["patience"] = births.inside[group], C.burst * len(rows)
    engine.refit()
    return slots[~np.isin(slots, members)], waiting


def _search(engine: Engine, slots: np.ndarray, seed: int) -> Births | None:
    watches, now = engine.labels.watches, engine.ties.clock
    numbers = engine.context.membership.labels[slots]
    young, fresh = (watches[time][slots] > now - BIRTH_WINDOW for time in ("joined", "labelled"))
    peers = np.full(len(slots), len(slots))
    if (placed := young & (numbers >= 0)).any():
        peers[placed] = _newcomers(engine, slots)[numbers[placed]]
    moving = -np.log(max(engine.drift.hazard, C.hazard / 10) * BIRTH_WINDOW) * ~young
    rounds = min(now + engine.ties.step, max(BIRTH_WINDOW, engine.ties.step))
    moved = fresh & (young | watches["jumped"][slots])
    facts, ends = (numbers, moved, np.log(peers), moving), 2 * engine.estimates.new_ties * rounds
    # A bin that is narrower than a snapshot has a whole one's ties, or none.
    shares = np.maximum(np.diff(FAR, prepend=0), engine.ties.step) / max(rounds, 1e-9)
    given = facts, ends, shares.clip(max=1), engine.sizes, engine.model(), seed
    with engine.shards.placing(slots):
        return engine.shards.job(_births, engine.reader(), slots, *given)


def _newcomers(engine: Engine, slots: np.ndarray) -> np.ndarray:
    """For each community, the new nodes among whom one of these suspects is named. Those who wait
    were picked for their ties, out of all that are new, who may be suspects no more."""
    watches = engine.labels.watches
    if (watches["surprise"][slots] == np.inf).any():
        slots = distinct(slots, engine.ties.present())
    slots = slots[watches["joined"][slots] > engine.ties.clock - BIRTH_WINDOW]
    return np.bincount(engine.labels.numbers[slots] + 1)[1:]


def _births(
    shard: Shard,
    reader: Reader,
    slots: np.ndarray,
    facts: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    ends: float,
    shares: np.ndarray,
    sizes: np.ndarray,
    model: Model,
    seed: int,
) -> Births | None:
    frozen = reader.reviewed_ties(shard, slots, window=BIRTH_WINDOW)
    frozen = frozen.only(frozen.entries["began"] <= RECENT_BIN)
    suspects = Suspects(frozen, *facts, max(ends, len(frozen.entries)), shares, sizes)
    return find_births(suspects, model, seed)


def _friends(
    engine: Engine, slots: np.ndarray, groups: np.ndarray, least: int
) -> tuple[np.ndarray, np.ndarray]:
    """The others who have at `least` so many new ties to a small one of these groups, and which."""
    small = (groups >= 0) & (np.bincount(groups + 1)[groups + 1] < SMALL)
    members, groups = slots[small], groups[small]
    floors = engine.labels.floors[members]
    return engine.shards.job(_partners, engine.reader(), members, floors, groups, least)


def _partners(
    shard: Shard,
    reader: Reader,
    slots: np.ndarray,
    floors: np.ndarray,
    groups: np.ndarray,
    least: int,
) -> tuple[np.ndarray, np.ndarray]:
    frozen = reader.ties(shard, slots, floors)
    keys = frozen.entries["other"].astype(np.int64) << 32 | groups[frozen.owners()]
    new = (frozen.entries["began"] <= RECENT_BIN) & ~np.isin(frozen.entries["other"], slots)
    keys, counts = np.unique(keys[new], return_counts=True)
    keys = keys[counts >= least]
    return (keys >> 32).astype(np.int32), keys & 0xFFFFFFFF
