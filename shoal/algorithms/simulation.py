"""A degree-corrected Markov block model whose members drift.

>>> simulation = Simulation(Model.planted(nodes=100, k=2, degree=4), seed=0)
>>> next(simulation).shape[1], simulation.labels.shape
(2, (100,))
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.algorithms.temporal.chains import Chains, probability
from shoal.errors import ShoalError, whole

# Past these sizes one snapshot takes gigabytes.
MOST_NODES = 100_000_000
MOST_EDGES = 100_000_000


@dataclass(frozen=True)
class Model:
    """What a simulation draws from."""

    nodes: int
    k: int
    chains: Chains
    drift: float = 0.0
    """The chance, per snapshot, that a node draws its community again (1 - eta)."""
    churn: float = 0.0
    """The chance, per snapshot, that a node leaves and one with a new id takes its place."""
    degree_tail: float | None = None
    """The exponent (above 2) of a power law for the degree factors; None makes them all 1."""
    size_skew: float = 0.0
    """The c-th community's size is in proportion to c ** -size_skew; 0 makes them equal."""

    def __post_init__(self) -> None:
        check_sizes(self.nodes, self.k, self.size_skew)
        probability("drift", self.drift)
        probability("churn", self.churn)
        if self.degree_tail is not None and not self.degree_tail > 2:
            raise ShoalError(f"degree_tail must be above 2, not {self.degree_tail}")
        if max(self.chains[:4]) >= 1:
            raise ShoalError("mu, nu, P01 and Q01 must be below 1")
        if max(self.edges(*self.chains[:2]), self.edges(*self.chains[2:4])) > MOST_EDGES:
            raise ShoalError(f"a simulated snapshot holds at most {MOST_EDGES:,} edges")

    @classmethod
    def planted(
        cls,
        nodes: int = 1000,
        k: int = 4,
        degree: float = 4.0,
        mixing: float = 0.2,
        p11: float = 0.5,
        q11: float = 0.3,
        size_skew: float = 0.0,
        **others: Any,
    ) -> Model:
        """A model with a mean `degree` per snapshot, of which a share `mixing` is between groups.

        `p11` and `q11` are the chances that an edge lasts another snapshot, inside and between.
        """
        check_sizes(nodes, k, size_skew)
        if not degree >= 0:
            raise ShoalError(f"degree must be at least 0, not {degree}")
        mixing = probability("mixing", mixing) if k > 1 else 0.0
        peers = nodes * float(np.sum(_shares(k, size_skew) ** 2))
        mu = degree * (1 - mixing) / max(peers - 1, 1)
        nu = degree * mixing / max(nodes - peers, 1)
        if max(mu, nu) > 1:
            raise ShoalError(f"degree {degree} is too high for {k} communities of {nodes} nodes")
        return cls(nodes, k, Chains.steady(mu, nu, p11, q11), size_skew=size_skew, **others)

    def edges(self, inside: float, between: float) -> float:
        """About how many edges these densities give."""
        together = float(np.sum(_shares(self.k, self.size_skew) ** 2))
        return self.nodes**2 / 2 * (together * inside + (1 - together) * between)


class Simulation:
    """An endless iterator of snapshots, each an (m, 2) int64 array of distinct edges.

    After each one, node `ids[i]` is in community `labels[i]`; both arrays change in place. Without
    churn, `ids` is 0, 1, 2, ... A pair's chance of an onset is 1 - (1 - P01) ** (theta_i theta_j),
    which is theta_i theta_j P01 when sparse and never passes 1. A snapshot costs in proportion to
    its edges and its moves, on average.
    """

    def __init__(self, model: Model, seed: int = 0) -> None:
        self.model = model
        self.t = 0
        self._random = np.random.default_rng(whole("seed", seed, 0))
        self._limits = np.cumsum(_shares(model.k, model.size_skew))[:-1]
        ranks = (self._random.permutation(model.nodes) + 0.5) / model.nodes
        self.labels = np.searchsorted(self._limits, ranks)
        self.ids = np.arange(model.nodes)
        self.factors = self._draw_factors()
        self._everyone = _Urn(self.ids.copy(), np.zeros_like(self.labels), self.factors)
        self._next_id = model.nodes
        self._keys = np.empty(0, np.int64)
        self._moves: list[tuple[np.ndarray, np.ndarray]] = []

    def __iter__(self) -> Simulation:
        return self

    def __next__(self) -> np.ndarray:
        n, chains = self.model.nodes, self.model.chains
        if not self._moves:
            self._plan_moves()
        movers, destinations = self._moves.pop()
        if self.t:
            self.labels[movers] = destinations
            self._replace_leavers()
        onsets = self._draw_pairs(*(chains[2:4] if self.t else chains[:2]))
        last = self._keys
        together = self.labels[last // n] == self.labels[last % n]
        ended = self._random.random(len(last)) >= np.where(together, chains.p11, chains.q11)
        # The low bits sort a pair of the last snapshot ahead of any onset drawn for it in vain.
        marked = np.sort(np.concatenate([last * 4 + ended, onsets * 4 + 2]))
        keys = marked >> 2
        self._keys = keys[(np.diff(keys, prepend=-1) != 0) & (marked & 1 == 0)]
        self.t += 1
        return self.ids[np.column_stack(np.divmod(self._keys, n))]

    def _draw_factors(self) -> np.ndarray:
        n, tail = self.model.nodes, self.model.degree_tail
        if tail is None:
            return np.ones(n)
        # The usual structural cut-off keeps one hub from holding most edges.
        factors = np.minimum(self._random.pareto(tail - 1, n) + 1, math.sqrt(n))
        return factors / factors.mean()

    def _choose(self, chance: float) -> np.ndarray:
        n = self.model.nodes
        return self._random.choice(n, self._random.binomial(n, chance), replace=False)

    def _plan_moves(self) -> None:
        """Draw the moves of enough snapshots to pay for one pass over the nodes."""
        model, n = self.model, self.model.nodes
        work = model.edges(*model.chains[2:4]) + n * model.drift
        # A snapshot's fixed cost is about that of a hundred edges.
        for _ in range(math.ceil(n / (work + 100))):
            movers = self._choose(model.drift)
            draws = self._random.random(len(movers))
            self._moves.append((movers, np.searchsorted(self._limits, draws)))
        if model.drift or not self.t:
            seats = [self.labels * n + np.arange(n), *(to * n + who for who, to in self._moves)]
            ordered = np.sort(np.concatenate(seats))
            communities, nodes = np.divmod(ordered[np.diff(ordered, prepend=-1) != 0], n)
            self._seats = _Urn(nodes, communities, self.factors)

    def _replace_leavers(self) -> None:
        leavers, n = self._choose(self.model.churn), self.model.nodes
        if len(leavers):
            first = self._next_id
            self._next_id += len(leavers)
            self.ids[leavers] = np.arange(first, self._next_id)
            newest = np.maximum(self.ids[self._keys // n], self.ids[self._keys % n])
            self._keys = self._keys[newest < first]

    def _draw_pairs(self, inside: float, between: float) -> np.ndarray:
        """Keys of pairs, with repeats. Draws of a seat that its node does not hold now are void."""
        labels = self.labels
        i, j, community = self._seats.draw(inside, self._random)
        held = (labels[i] == community) & (labels[j] == community) & (i != j)
        u, v, _ = self._everyone.draw(between, self._random)
        apart = labels[u] != labels[v]
        i, j = np.concatenate([i[held], u[apart]]), np.concatenate([j[held], v[apart]])
        return np.minimum(i, j) * self.model.nodes + np.maximum(i, j)


class _Urn:
    """Nodes sorted by group, from which pairs within a group are drawn by their factors."""

    def __init__(self, nodes: np.ndarray, groups: np.ndarray, factors: np.ndarray) -> None:
        self.nodes = nodes
        self.even = bool(np.all(factors == 1))
        self.reach = np.cumsum(factors[nodes])
        self.weights = np.bincount(groups, factors[nodes])
        self.starts = np.cumsum(self.weights) - self.weights
        self.mass = np.cumsum(self.weights**2)

    def draw(self, chance: float, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Both ends and the group of Poisson draws, which hit a pair with the given chance."""
        count = random.poisson(-math.log1p(-chance) * self.mass[-1] / 2)
        groups = np.searchsorted(self.mass, np.sort(random.random(count)) * self.mass[-1])
        points = self.starts[groups] + random.random((2, count)) * self.weights[groups]
        places = points.astype(np.int64) if self.even else np.searchsorted(self.reach, points)
        return (*self.nodes[np.minimum(places, len(self.nodes) - 1)], groups)


def _shares(k: int, skew: float) -> np.ndarray:
    sizes = np.arange(1.0, k + 1) ** -skew
    return sizes / sizes.sum()


def check_sizes(nodes: int, k: int, skew: float = 0.0) -> None:
    """Refuse sizes that no simulation can have."""
    if whole("nodes", nodes, 2) > MOST_NODES:
        raise ShoalError(f"a simulation holds at most {MOST_NODES:,} nodes, not {nodes:,}")
    if whole("k", k) > nodes:
        raise ShoalError(f"k is {k}, but there are only {nodes} nodes")
    if not skew >= 0:
        raise ShoalError(f"size_skew must be at least 0, not {skew}")
