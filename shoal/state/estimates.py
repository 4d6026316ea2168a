"""The default method's parameters, learned from what its filters tally."""

import math
from typing import Any

import numpy as np

from shoal.algorithms.auto.beliefs import make_model
from shoal.algorithms.auto.blocks import Blocks, density_ratios
from shoal.algorithms.auto.evidence import SPANS
from shoal.algorithms.auto.filtering import (
    BETWEEN,
    CONFIDENCE,
    EXPOSURE,
    FINE,
    INSIDE,
    MOVES,
    ONE,
    PLAIN,
    VISITS,
)
from shoal.algorithms.transitions import ENDED, KEPT, ONSET
from shoal.state.pairs import Transitions
from shoal.state.stored import Stored

# Estimates rest on about this many onsets per node: enough to be steady, few enough to follow.
MEMORY = 8.0
# The drift starts at this chance per onset of a node, and never falls below the second: a belief
# is then at most about 12 nats sure, and a few edges can turn it.
FIRST_DRIFT, LEAST_DRIFT = 0.005, 1e-5
MOST_DRIFT = 0.25
# Above this chance of persisting, most of a history's edges may not have ended yet.
SLOW = 0.95
# The chance that an edge lasts, inside or between, is drawn to the common one by this many edges.
SHRINKAGE = 20.0
# Pairs that meet again this many times as often as chance has it are calm, or fully bursty.
CALM, BURSTY = 1.2, 1.6
# Streams count as bursty until about this many repeats were expected.
DOUBTED_REPEATS = 10.0
# New pairs are counted as if this share of the repeats were new too: where nearly all pairs have
# met, a small error in the forecast would otherwise look like bursts.
SLACK = 0.2
# The share of the counted repeats that each forecast leaves to the next.
REPEATS_KEPT = 0.8


class Estimates(Stored):
    """Densities, persistence, drift and burstiness, as decayed counts and as what they imply."""

    FIELDS = """
        counts model kept_ratio ended_ratio span_support drift moves exposure confidence
        burstiness trust pace repeats familiar familiar_pairs fresh totals chains
    """

    def __init__(self) -> None:
        self.counts = np.zeros((0, 2, 3, 3))
        """By community; tempered or plain; kind of transition; and UNSURE, BETWEEN or INSIDE."""
        self.model = make_model(np.zeros(0), np.ones(0), np.zeros(0), 1.0)
        self.kept_ratio = self.ended_ratio = 1.0
        """P11 / Q11 and P10 / Q10, among tempered counts."""
        self.span_support = np.zeros(SPANS)
        self.drift = self.moves = self.exposure = 0.0
        self.confidence = self.burstiness = self.trust = 1.0
        self.pace = 1.0
        """Onsets per node in a snapshot that has any edges."""
        self.repeats = [0.0] * 4
        self.familiar, self.familiar_pairs = 0.0, 1
        self.fresh = [0] * 5
        """Onsets, persistences, endings, snapshots and those with edges, since the last `learn`."""
        self.totals = [0.0] * 5
        self.chains = [0.0] * 6
        """μ1, ν1, P01, Q01, P11, Q11."""

    def count(self, transitions: Transitions, snapshots: int) -> int:
        """Note a snapshot's totals, and return how many transitions await `learn`."""
        fresh = self.fresh
        fresh[ONSET] += transitions.onsets
        fresh[KEPT] += transitions.edges - transitions.onsets
        fresh[ENDED] += len(transitions.keys) - transitions.edges
        fresh[3] += snapshots
        fresh[4] += transitions.edges > 0
        return fresh[ONSET] + fresh[KEPT] + fresh[ENDED]

    @property
    def slow(self) -> bool:
        """Whether nearly all edges persist."""
        kept, ended = (self.totals[kind] + self.fresh[kind] for kind in (KEPT, ENDED))
        return kept > SLOW * (kept + ended)

    def restart(self, blocks: Blocks, numbers: int) -> None:
        """Take densities from a fit, in place of the tallies so far."""
        parts, known = blocks.parts, len(blocks.parts.sizes)
        worth = min(1 / blocks.typical, MEMORY / 2 * blocks.evidence.n / blocks.evidence.total)
        before = self.counts.sum(axis=0)
        self.counts = np.zeros((numbers, 2, 3, 3))
        onsets = self.counts[:known, :, ONSET]
        onsets[:, :, INSIDE] = 2 * worth * parts.inside[:, None]
        onsets[:, :, BETWEEN] = worth * np.maximum(parts.volumes - 2 * parts.inside, 0)[:, None]
        self.counts[:, :, KEPT:] = before[:, KEPT:] / numbers
        self.span_support, self.trust = blocks.span_support, 1 / max(blocks.dispersion, 1.0)

    def note_repeats(self, onsets: int, repeated: int, pairs: int) -> None:
        """Judge burstiness: count onsets of pairs that had met, and of the others, each beside its
        forecast. `pairs` is how many have met by now."""
        familiar = 1 - (1 - self.familiar) ** (pairs / self.familiar_pairs)
        repeats = self.repeats
        repeats[0] += repeated
        repeats[1] += onsets * familiar
        repeats[2] += onsets - repeated
        repeats[3] += onsets * (1 - familiar)
        slack = DOUBTED_REPEATS + SLACK * repeats[0]
        ratio = (repeats[0] + 2 * DOUBTED_REPEATS) / (repeats[1] + DOUBTED_REPEATS)
        ratio *= (repeats[3] + slack) / (repeats[2] + slack)
        self.burstiness = min(max((ratio - CALM) / (BURSTY - CALM), 0.0), 1.0)

    def forecast(self, familiar: float, pairs: int) -> None:
        """Expect this share of onsets from the pairs that have met, while there are this many."""
        self.repeats = [REPEATS_KEPT * count for count in self.repeats]
        self.familiar, self.familiar_pairs = min(float(familiar), 1.0), max(pairs, 1)

    def learn(self, leading: np.ndarray, drifting: np.ndarray, population: int) -> None:
        """Fold in the tallies of the filter that leads and of the one that drifts."""
        own = drifting.sum(axis=0).tolist()
        onsets = self.fresh[ONSET] * 2 / population
        keep = math.exp(-onsets / MEMORY) * (1 if onsets else 0.99)
        self.totals = [keep * old + new for old, new in zip(self.totals, self.fresh, strict=True)]
        self.fresh = [0] * 5
        if len(leading) == len(self.counts) + 1:
            tallied = leading[1:, : 2 * PLAIN].reshape(self.counts.shape)
            self.counts = keep * self.counts + tallied / np.array([ONE, 1])[:, None, None]
        if own[EXPOSURE]:
            self.moves = keep**2 * self.moves + own[MOVES] / FINE
            self.exposure = keep**2 * self.exposure + own[EXPOSURE]
            self.confidence = own[CONFIDENCE] / FINE / own[VISITS]
        self.pace = max(2 * self.totals[ONSET] / population / max(self.totals[4], 1), 1e-9)
        pace = min(self.pace, 1.0)
        drift = self.moves / self.exposure if self.exposure else FIRST_DRIFT * pace
        self.drift = min(max(drift, LEAST_DRIFT * pace, 1e-12), MOST_DRIFT)

    def derive(self, sizes: np.ndarray) -> None:
        """Work out the model and the chains from the counts, for communities of these sizes."""
        onsets = self.counts[:, 0, ONSET]
        volumes = (onsets[:, INSIDE] + onsets[:, BETWEEN]) * (sizes > 0)
        volumes = np.maximum(volumes, sizes * (volumes.sum() / max(sizes.sum(), 1) / 100) + 1e-9)
        inside = np.minimum(onsets[:, INSIDE], volumes) / 2
        ratios = density_ratios(inside, volumes, volumes**2 / np.maximum(sizes, 2))
        self.model = make_model(sizes, ratios, volumes / volumes.sum(), self.trust)
        tempered, plain = self.counts.sum(axis=0).tolist()
        p11, q11 = _lasting(tempered, 0.5)
        self.kept_ratio, self.ended_ratio = p11 / q11, (1 - p11) / (1 - q11)

        started, kept, ended, snapshots, _ = self.totals
        n, within = float(sizes.sum()), float((sizes * (sizes - 1)).sum()) / 2
        across = n * (n - 1) / 2 - within
        p11, q11 = _lasting(plain, kept / max(kept + ended, 1))
        share = plain[ONSET][INSIDE] / max(plain[ONSET][INSIDE] + plain[ONSET][BETWEEN], 1e-9)
        share = share if across else 1.0
        lasting = share * (1 - q11) / (share * (1 - q11) + (1 - share) * (1 - p11))
        edges, started = (started + kept) / max(snapshots, 1), started / max(snapshots, 1)
        mu = min(edges * lasting / max(within, 1), 1.0)
        nu = min(edges * (1 - lasting) / max(across, 1), 1.0)
        p01 = min(started * share / max(within * (1 - mu), 1), 1.0)
        q01 = min(started * (1 - share) / max(across * (1 - nu), 1), 1.0)
        self.chains = [mu, nu, p01, q01, p11, q11]

    def densities(self, sizes: np.ndarray) -> np.ndarray:
        """Each community's chance of an edge between two members in one snapshot."""
        pairs = sizes * (sizes - 1) / 2
        edges = self.counts[:, 1, :ENDED, INSIDE].sum(axis=1) * (sizes > 0)
        share = edges / max(edges.sum(), 1e-300)
        return np.minimum(share * self.chains[0] * pairs.sum() / np.maximum(pairs, 1), 1)

    def parameters(self) -> dict[str, Any]:
        mu, nu, p01, q01, p11, q11 = self.chains
        return {
            "mu": [1 - mu, mu],
            "nu": [1 - nu, nu],
            "P": [[1 - p01, p01], [1 - p11, p11]],
            "Q": [[1 - q01, q01], [1 - q11, q11]],
            "drift": self.drift,
            "burstiness": self.burstiness,
        }


def _lasting(counts: list[list[float]], common: float) -> tuple[float, float]:
    """The chance that an edge persists, inside and between; `common` where nothing is counted."""
    kept, ended = counts[KEPT], counts[ENDED]
    sure = kept[INSIDE] + kept[BETWEEN]
    common = (sure + min(max(common, 1e-6), 1 - 1e-6)) / (sure + ended[INSIDE] + ended[BETWEEN] + 1)
    prior = SHRINKAGE / max(min(common, 1 - common) * 2, 1e-9)
    inside, between = (
        (kept[side] + prior * common) / (kept[side] + ended[side] + prior)
        for side in (INSIDE, BETWEEN)
    )
    return min(inside, 1 - 1e-12), min(between, 1 - 1e-12)
