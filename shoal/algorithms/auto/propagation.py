"""Belief propagation over the evidence, with the parameters re-estimated as it goes."""

import math

import numpy as np
from numpy import float32, int64, uint32, uint64

from shoal.algorithms.auto.beliefs import (
    CANDIDATES,
    LOG_RATIO,
    PENALTY,
    PRIOR,
    RATIO,
    SCORE,
    Beliefs,
    exp,
    settle,
    support,
    workspace,
)
from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import Evidence
from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import inline, kernel, pick, prefetch

# How sure the first messages are of the labels given.
FIRST_TRUST = 0.9
# No pair weighs more nats than this, which float32 beliefs can still divide out.
MOST_SUPPORT = 30.0
# Sweeps end when fewer than this share of the nodes move in one.
CALM = 0.002
# Beyond this many pairs, clear structure gets only these sweeps: the filter soon does the rest.
HUGE_PAIRS, HUGE_SWEEPS = 500_000, 2
# A second name is passed over unless it is this much likelier than the rest.
NEGLIGIBLE = 0.01


def propagate(
    evidence: Evidence, labels: np.ndarray, sweeps: int, even: bool = False
) -> tuple[Blocks, Beliefs]:
    """Improve labels (-1 for none), keeping their numbers. Each sweep costs O(pairs).

    A node that hears from no labelled node joins the largest community, with its prior as belief.
    With `even`, sizes give no prior: where structure is faint, the largest would swallow all.
    """
    count, beliefs = max(int(labels.max()) + 1, 1), Beliefs.blank(evidence.n)
    names, odds, _ = beliefs
    if count == 1:
        names[:, 0] = odds[:, 0] = 1
        return Blocks(evidence, np.zeros(evidence.n, np.int32)), beliefs
    said = np.zeros((2 * len(evidence.keys), 4), float32)
    _begin(evidence.keys, labels, names, odds, said)
    shares = evidence.degrees / (2 * evidence.total)
    graph = *evidence.incidence[1:], evidence.weights, evidence.spans, shares
    room = *workspace(count + 1), np.empty(count + 1), np.empty((evidence.n, 2), float32)
    blocks = Blocks(evidence, _likeliest(names), count)
    if not even and len(evidence.keys) > HUGE_PAIRS:
        sweeps = min(sweeps, HUGE_SWEEPS)
    for sweep in range(sweeps):
        model, durations = blocks.model(even), blocks.span_support / blocks.typical
        _sweep(*beliefs, *graph, said, model, 1 / blocks.dispersion, durations, *room)
        before, blocks = blocks, Blocks(evidence, _likeliest(names), count)
        if sweep and np.count_nonzero(before.labels != blocks.labels) <= CALM * evidence.n:
            break
    if len(silent := (names[:, 0] == 0).nonzero()[0]):
        names[silent, 0] = guess = blocks.labels[silent] + 1
        odds[silent, 0], odds[silent, -1] = model[guess, PRIOR], 1 - model[guess, PRIOR]
    return blocks, beliefs


def _likeliest(names: np.ndarray) -> np.ndarray:
    """Each node's best label, or else the commonest."""
    best = names[:, 0]
    if np.count_nonzero(best) < len(best):
        best = np.where(best, best, np.int32(np.bincount(best, minlength=2)[1:].argmax() + 1))
    return best - 1


@kernel
def _begin(
    keys: np.ndarray, labels: np.ndarray, names: np.ndarray, odds: np.ndarray, said: np.ndarray
) -> None:
    """Each node believes its label, and says so to its neighbours."""
    for node in range(len(labels)):
        names[node, 0], odds[node, 0] = labels[node] + 1, labels[node] >= 0
    for pair in range(len(keys)):
        said[2 * pair, 0] = labels[uint32(keys[pair] >> 32)] + 1
        said[2 * pair + 1, 0] = labels[uint32(keys[pair])] + 1
        said[2 * pair, 1] = said[2 * pair + 1, 1] = FIRST_TRUST


@inline
def _hold(names: np.ndarray, odds: np.ndarray, node: int, share: float, held: np.ndarray) -> None:
    """Add a node's share of all activity to its candidates, and the remainder to `held[0]`."""
    for place in range(CANDIDATES):
        held[uint32(names[node, place])] += share * odds[node, place]
    held[0] += share * odds[node, CANDIDATES]


@inline
def _reprice(model: np.ndarray, held: np.ndarray, name: uint32) -> None:
    """Keep a penalty in step with the beliefs. One that lags a sweep makes labels oscillate."""
    if name:
        share = min(max(held[name] + held[0] * model[name, PRIOR], 0.0), 1.0)
        penalty = math.log(1 + (model[name, RATIO] - 1) * share)
        model[0, PENALTY] += model[name, PRIOR] * (penalty - model[name, PENALTY])
        model[name, PENALTY] = penalty


@kernel
def _sweep(
    names: np.ndarray,
    odds: np.ndarray,
    jumps: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    shares: np.ndarray,
    said: np.ndarray,
    model: np.ndarray,
    trust: float,
    durations: np.ndarray,
    scratch: np.ndarray,
    heard: np.ndarray,
    stamps: np.ndarray,
    held: np.ndarray,
    undo: np.ndarray,
) -> None:
    """Update each node in turn from its messages, then tell each neighbour what it would believe
    without that neighbour. `said[2 p]` is what pair p's lower end says: two names, each with its
    probability. `undo` has, for each of a node's pairs, the factors that take its message out.
    """
    spread, last = model[0, RATIO], uint64(len(entries) - 1)
    for row in range(len(model)):
        stamps[row], held[row] = -1, 0
    for node in range(len(starts) - 1):
        _hold(names, odds, node, shares[node], held)
    for row in range(1, len(model)):
        _reprice(model, held, uint32(row))
    for node in range(len(starts) - 1):
        start, stop = uint64(starts[node]), uint64(starts[node + 1])
        stamps[0] = node
        count, onsets = 0, 0.0
        for entry in range(start, stop):
            soon = entries[min(entry + uint64(AHEAD), last), 1]
            prefetch(said, 2 * soon)
            prefetch(weights, soon)
            prefetch(spans, soon)
            pair = uint32(entries[entry, 1])
            theirs = uint32(2 * pair + (entries[entry, 0] > node))
            doubt = 1 - said[theirs, 1]
            other = min(doubt * spread, said[theirs, 1])
            if said[theirs, 2] and spread < 1:
                other = max(doubt - said[theirs, 3], 0) * spread / (1 - spread)
            for place in range(2):
                name, sure = uint32(said[theirs, 2 * place]), said[theirs, 2 * place + 1]
                undo[entry - start, place] = 1
                if name and (place == 0 or sure > other + NEGLIGIBLE):
                    nats = weights[pair] * (trust * model[name, LOG_RATIO] + durations[spans[pair]])
                    ratio = exp(max(min(nats, MOST_SUPPORT), -MOST_SUPPORT / 2))
                    factor = support(ratio, sure, other)
                    undo[entry - start, place] = float32(1) / factor
                    scratch[name, SCORE] += math.log(factor)
                    heard[count], count = name, count + (stamps[name] != node)
                    stamps[name] = node
            onsets += weights[pair] * (said[theirs, 0] > 0)
        _hold(names, odds, node, -shares[node], held)
        for place in range(CANDIDATES):
            _reprice(model, held, uint32(names[node, place]))
            names[node, place] = 0
        settle(
            names, odds, jumps, uint32(node), model, trust * onsets, heard, int64(count), scratch
        )
        _hold(names, odds, node, shares[node], held)
        for place in range(CANDIDATES):
            _reprice(model, held, uint32(names[node, place]))
        for entry in range(start, stop):
            theirs = uint32(2 * entries[entry, 1] + (entries[entry, 0] > node))
            total, best = odds[node, CANDIDATES], float32(0)
            next_best = first = second = float32(0)
            for place in range(CANDIDATES):
                own, mass = float32(names[node, place]), odds[node, place]
                mass *= pick(own == said[theirs, 0], undo[entry - start, 0], float32(1))
                mass *= pick(own == said[theirs, 2], undo[entry - start, 1], float32(1))
                second = pick(mass > best, first, pick(mass > next_best, own, second))
                first = pick(mass > best, own, first)
                next_best, best = max(next_best, min(mass, best)), max(best, mass)
                total += mass
            share = float32(1) / max(total, float32(1e-37))
            said[theirs ^ 1, 0], said[theirs ^ 1, 1] = first, best * share
            said[theirs ^ 1, 2], said[theirs ^ 1, 3] = second, next_best * share
