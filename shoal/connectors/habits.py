"""A simulated organisation, whose stream has the habits of real ones.

Members work in teams, and teams lie in divisions. Most contacts go to a few regular partners.
Activity comes in bursts and drops at weekends. Everyone calls on a few hubs, visitors come once,
members change teams, and small rings form and dissolve.

>>> stream = HabitStream(Habits(nodes=200, weighted=True), seed=0)
>>> edges = next(stream)
>>> len(edges.source) == len(edges.weight), [len(set(level)) for level in stream.levels]
(True, [10, 2])
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shoal.algorithms.simulation import MOST_EDGES, check_sizes
from shoal.algorithms.temporal.chains import probability
from shoal.errors import ShoalError, whole
from shoal.state.edges import Edges

# Unless they are given, the members of a team and the teams of a division, on average.
TEAM_SIZE, DIVISION_SIZE = 20, 5
# The standard deviations of the logarithms of teams' sizes, members' activity and weights.
SIZE_SPREAD, ACTIVITY_SPREAD, WEIGHT_SPREAD = 0.3, 0.6, 0.8
# Of the contacts that leave a team, this share is drawn from its division.
IN_DIVISION = 0.6
# A member's regular partners. Each gets half the contacts of the one before.
PARTNERS = 6
# The correlation of a member's log activity from one snapshot to the next.
BURST_MEMORY = 0.6
WEEK, WORKING_DAYS = 7, 5
# The share of visitors who have one contact only.
SINGLE_VISIT = 0.7
# A ring's members, its snapshots, and the chance that two members meet in one of them.
RING_SIZE, RING_LIFE, RING_DENSITY = 8, 10, 0.5
# A contact inside a team weighs this many times more than another.
TEAM_WEIGHT = 2.0


@dataclass(frozen=True)
class Habits:
    """What a `HabitStream` draws from. A habit is turned off by 0, and `weekend` by 1."""

    nodes: int = 1000
    """The members. Hubs, visitors and newcomers come on top, with ids from `nodes` up."""
    k: int | None = None
    """The teams."""
    divisions: int | None = None
    degree: float = 4.0
    """A member's mean number of contacts in a working snapshot, repeats included."""
    mixing: float = 0.2
    """The share of partners drawn from the division or from everyone, not from the team."""
    ties: float = 0.7
    """The share of contacts that go to regular partners."""
    bursts: float = 0.8
    """The standard deviation of a member's log activity over time."""
    weekend: float = 0.1
    """The activity in the last two of every seven snapshots."""
    hubs: float = 0.03
    """The share of contacts that are with a hub."""
    visitors: float = 0.01
    """The ids that come once, per member, in a working snapshot or in the lasting graph."""
    drift: float = 0.001
    """The chance, per snapshot, that a member draws its team again."""
    rings: float = 0.05
    """The rings that form, per snapshot. Half are of members, and half of newcomers."""
    weighted: bool = False
    directed: bool = False
    """Being called is independent of calling, and half of the hubs only send."""
    bipartite: bool = False
    """Targets are `nodes` other nodes, which have the same ids and stay in their teams."""
    lasting: bool = False
    """Snapshots are changes to one graph, which has no regular partners, bursts or weekends."""
    turnover: float = 0.01
    """The share of lasting edges that each snapshot replaces."""

    def __post_init__(self) -> None:
        check_sizes(self.nodes, 1 if self.k is None else self.k)
        if self.divisions is not None:
            whole("divisions", self.divisions, 1, self.teams)
        for name in ("mixing", "ties", "weekend", "hubs", "visitors", "drift", "turnover"):
            probability(name, getattr(self, name))
        for name, most in (("degree", 2 * MOST_EDGES / self.nodes), ("bursts", 3), ("rings", 1000)):
            if not 0 <= (value := getattr(self, name)) <= most:
                raise ShoalError(f"{name} must be from 0 to {most:g}, not {value}")

    @property
    def teams(self) -> int:
        return self.k or max(self.nodes // TEAM_SIZE, 1)


class Ring(NamedTuple):
    """A small dense group, from snapshot `start` to just before `stop`."""

    members: np.ndarray
    targets: np.ndarray
    """Those that the members meet: themselves, unless the stream is bipartite."""
    start: int
    stop: int


class HabitStream:
    """An endless iterator of snapshots, as `Edges` in random order for `Tracker.update`.

    After each one, member i is in team `levels[0][i]` and division `levels[1][i]`, `movers` have
    just changed teams, and `rings` are running. `target_levels` is the truth of a bipartite
    stream's targets. A snapshot costs in proportion to the members and the edges.
    """

    def __init__(self, habits: Habits, seed: int = 0) -> None:
        self.habits, self.t = habits, 0
        self.movers = np.empty(0, np.int64)
        self.rings: list[Ring] = []
        self._random = random = np.random.default_rng(whole("seed", seed, 0))
        n, k = habits.nodes, habits.teams
        divisions = habits.divisions or max(k // DIVISION_SIZE, 1)
        self._division = np.arange(k) * divisions // k
        self._first_team = np.searchsorted(self._division, np.arange(divisions + 1))
        sizes = random.lognormal(0, SIZE_SPREAD, k)
        self._team = random.permutation(
            np.repeat(np.arange(k), 1 + random.multinomial(n - k, sizes / sizes.sum()))
        )
        self._target_team = random.permutation(self._team) if habits.bipartite else self._team
        self._activity, appeal = random.lognormal(0, ACTIVITY_SPREAD, (2, n))
        self._appeal = appeal if habits.directed or habits.bipartite else self._activity
        self._burst = random.normal(size=n)
        self._hubs = math.ceil(math.sqrt(n) / 10)
        self._next_id = n + self._hubs
        self._seat_targets()
        regulars = 0 if habits.lasting else PARTNERS
        self._partners = self._meet(np.repeat(np.arange(n), regulars)).reshape(n, regulars)
        self._contacts = np.empty(0, np.int64)  # the sorted keys behind lasting edges, with repeats

    @property
    def levels(self) -> list[np.ndarray]:
        return [self._team.copy(), self._division[self._team]]

    @property
    def target_levels(self) -> list[np.ndarray]:
        return [self._target_team.copy(), self._division[self._target_team]]

    def __iter__(self) -> HabitStream:
        return self

    def __next__(self) -> Edges:
        if self.t:
            self._move()
        ended = [ring for ring in self.rings if ring.stop == self.t]
        self.rings = [ring for ring in self.rings if ring.stop > self.t] + self._new_rings()
        source, target, removed = self._changes(ended) if self.habits.lasting else self._day()
        order = self._random.permutation(np.flatnonzero(self._distinct(source, target)))
        source, target = source[order], target[order]
        self.t += 1
        weight = self._weights(source, target) if self.habits.weighted else None
        return Edges(source, target, weight, removed=None if removed is None else removed[order])

    def _day(self) -> tuple[np.ndarray, np.ndarray, None]:
        """One snapshot's contacts."""
        habits, random = self.habits, self._random
        noise = random.normal(0, math.sqrt(1 - BURST_MEMORY**2), habits.nodes)
        self._burst = BURST_MEMORY * self._burst + noise
        pace = 1.0 if self.t % WEEK < WORKING_DAYS else habits.weekend
        source = self._callers(pace * np.exp(habits.bursts * self._burst - habits.bursts**2 / 2))
        rank = (random.geometric(0.5, len(source)) - 1) % PARTNERS
        target = self._partners[source, rank]
        casual = random.random(len(source)) >= habits.ties
        target[casual] = self._meet(source[casual])
        parts = [self._with_hubs(source, target), self._visits(pace), *self._ring_contacts()]
        source, target = np.concatenate(parts, axis=1)
        return source, target, None

    def _changes(self, ended: list[Ring]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw some contacts again. An edge lasts while a contact is behind it."""
        habits, random, before = self.habits, self._random, self._contacts
        dropped = np.zeros(len(before), bool)
        count = random.binomial(len(before), habits.turnover)
        dropped[random.choice(len(before), count, replace=False)] = True
        for ring in ended:
            keys = self._keys(*_pairs(ring))
            for start, stop in np.searchsorted(before, [keys, keys + 1]).T:
                dropped[start:stop] = True
        pace = habits.turnover if self.t else 1.0
        callers = [self._callers(pace)]
        if len(self.movers):
            for end in _ends(before)[: 1 if habits.bipartite else 2]:
                stale = np.isin(end, self.movers) & ~dropped
                dropped |= stale
                callers.append(end[stale])
        source = np.concatenate(callers)
        parts = [self._with_hubs(source, self._meet(source)), self._visits(pace)]
        drawn = np.concatenate(parts + self._ring_contacts(), axis=1)
        new, kept = np.sort(self._keys(*drawn)), before[~dropped]
        self._contacts = np.insert(kept, np.searchsorted(kept, new), new)
        gone, added = _absent(before[dropped], self._contacts), _absent(new, before)
        removed = np.arange(len(gone) + len(added)) < len(gone)
        return *_ends(np.concatenate([gone, added])), removed

    def _callers(self, pace: float | np.ndarray) -> np.ndarray:
        """The member who starts each contact."""
        rates = self.habits.degree / 2 * pace * self._activity / self._activity.mean()
        return np.repeat(np.arange(self.habits.nodes), self._random.poisson(rates))

    def _seat_targets(self) -> None:
        """Line up the targets by team, so that a team or a division is a stretch of the line."""
        self._seats = np.argsort(self._target_team, kind="stable")
        self._reach = np.cumsum(self._appeal[self._seats])
        appeal = np.bincount(self._target_team, self._appeal, self.habits.teams)
        self._bounds = np.concatenate([[0], np.cumsum(appeal)])

    def _meet(self, members: np.ndarray) -> np.ndarray:
        """A partner for each, by appeal: from its team, from its division or from everyone."""
        team, mixing = self._team[members], self.habits.mixing
        scope = self._random.random(len(members))
        wider = [scope < mixing * (1 - IN_DIVISION), scope < mixing]
        division = self._division[team]
        first = np.select(wider, [0, self._first_team[division]], team)
        last = np.select(wider, [self.habits.teams, self._first_team[division + 1]], team + 1)
        points = self._random.uniform(self._bounds[first], self._bounds[last])
        return self._seats[np.searchsorted(self._reach[:-1], points)]

    def _move(self) -> None:
        """Movers find new regular partners, and so do those whose partners they were."""
        n, random = self.habits.nodes, self._random
        drawn = random.choice(n, random.binomial(n, self.habits.drift), replace=False)
        teams = self._team[random.integers(n, size=len(drawn))]
        self.movers = drawn[teams != self._team[drawn]]
        if not len(self.movers):
            return
        self._team[drawn] = teams
        stale = np.zeros(self._partners.shape, bool)
        if not self.habits.bipartite:
            self._seat_targets()
            stale = np.isin(self._partners, self.movers)
        stale[self.movers] = True
        self._partners[stale] = self._meet(stale.nonzero()[0])

    def _with_hubs(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        habits, contacts = self.habits, np.array([source, target])
        chosen = np.flatnonzero(self._random.random(len(source)) < habits.hubs)
        hub = self._random.integers(self._hubs, size=len(chosen))
        contacts[1, chosen] = habits.nodes + hub
        if habits.directed and not habits.bipartite:
            sent = chosen[hub % 2 == 1]
            contacts[:, sent] = contacts[::-1, sent]
        return contacts

    def _visits(self, pace: float) -> np.ndarray:
        """Each visitor has one contact or a few, as if it were some member."""
        habits, random = self.habits, self._random
        ids = self._new_ids(random.poisson(pace * habits.visitors * habits.nodes))
        hosts = random.integers(habits.nodes, size=len(ids))
        counts = random.geometric(SINGLE_VISIT, len(ids))
        return np.array([np.repeat(ids, counts), self._meet(np.repeat(hosts, counts))])

    def _new_ids(self, count: int) -> np.ndarray:
        self._next_id += count
        return np.arange(self._next_id - count, self._next_id)

    def _new_rings(self) -> list[Ring]:
        def draw(known: bool) -> np.ndarray:
            if known:
                return self._random.choice(n, min(RING_SIZE, n), replace=False)
            return self._new_ids(RING_SIZE)

        n, rings = self.habits.nodes, []
        for known in self._random.random(self._random.poisson(self.habits.rings)) < 0.5:
            members = draw(known)
            targets = draw(known) if self.habits.bipartite else members
            rings.append(Ring(members, targets, self.t, self.t + RING_LIFE))
        return rings

    def _ring_contacts(self) -> list[np.ndarray]:
        chance = RING_DENSITY if self.habits.bipartite else RING_DENSITY / 2  # Each pair is twice.
        every = map(_pairs, self.rings)
        return [pairs[:, self._random.random(pairs.shape[1]) < chance] for pairs in every]

    def _weights(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Amounts in hundredths, which tell a little about the teams."""
        members = np.maximum(source, target) < self.habits.nodes
        inside = members & (self._team[source * members] == self._target_team[target * members])
        amounts = self._random.lognormal(np.where(inside, math.log(TEAM_WEIGHT), 0), WEIGHT_SPREAD)
        return np.ceil(100 * amounts) / 100

    def _distinct(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return (source != target) | self.habits.bipartite

    def _keys(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        if not (self.habits.directed or self.habits.bipartite):
            source, target = np.minimum(source, target), np.maximum(source, target)
        return source << 32 | target


def _ends(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


def _pairs(ring: Ring) -> np.ndarray:
    return np.array(np.meshgrid(ring.members, ring.targets)).reshape(2, -1)


def _absent(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Those of some sorted keys that are not among other sorted keys, once each."""
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys[np.searchsorted(among, keys) == np.searchsorted(among, keys, "right")]
