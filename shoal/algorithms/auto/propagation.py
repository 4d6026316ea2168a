"""Belief propagation over the evidence, with the parameters re-estimated as it goes."""

import math

import numpy as np
from numpy import float32, uint32, uint64

from shoal.algorithms.auto.beliefs import (
    CANDIDATES,
    LOG_RATIO,
    PRIOR,
    RATIO,
    SCORE,
    Beliefs,
    settle,
    support,
)
from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import Evidence
from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import kernel, prefetch

# How sure the first messages are of the labels given.
FIRST_TRUST = 0.9
# No pair weighs more nats than this, which float32 beliefs can still divide out.
MOST_SUPPORT = 30.0
# Sweeps end when fewer than this share of the nodes move in one.
CALM = 0.002


def propagate(evidence: Evidence, labels: np.ndarray, sweeps: int) -> tuple[Blocks, Beliefs]:
    """Improve labels (-1 for none), keeping their numbers. Each sweep costs O(pairs).

    A node that hears from no labelled node joins the largest community, with its prior as belief.
    """
    count = max(int(labels.max()) + 1, 1)
    _, starts, entries = evidence.incidence
    beliefs = Beliefs.blank(evidence.n)
    said = np.empty((2 * len(evidence.keys), 2), float32)
    said[0::2, 0] = labels[evidence.keys >> 32] + 1
    said[1::2, 0] = labels[evidence.keys.astype(np.int32)] + 1
    said[:, 1] = FIRST_TRUST
    blocks = Blocks(evidence, _completed(labels), count)
    for sweep in range(sweeps):
        model = blocks.model()
        durations = blocks.span_support / blocks.typical
        _sweep(
            *beliefs,
            starts,
            entries,
            evidence.weights,
            evidence.spans,
            said,
            model,
            1 / blocks.dispersion,
            durations,
        )
        before, blocks = blocks, Blocks(evidence, _completed(beliefs.names[:, 0] - 1), count)
        if sweep and np.count_nonzero(before.labels != blocks.labels) <= CALM * evidence.n:
            break
    silent = beliefs.names[:, 0] == 0
    beliefs.names[silent, 0] = guess = blocks.labels[silent] + 1
    beliefs.odds[silent, 0] = model[guess, PRIOR]
    beliefs.odds[silent, -1] = 1 - model[guess, PRIOR]
    return blocks, beliefs


def _completed(labels: np.ndarray) -> np.ndarray:
    if labels.min() >= 0:
        return labels
    return np.where(labels < 0, np.int32(np.bincount(labels + 1, minlength=2)[1:].argmax()), labels)


@kernel
def _sweep(
    names: np.ndarray,
    odds: np.ndarray,
    jumps: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    said: np.ndarray,
    model: np.ndarray,
    trust: float,
    durations: np.ndarray,
) -> None:
    """Update each node in turn from its messages, then tell each neighbour what it would believe
    without that neighbour. `said[2 p]` is what pair p's lower end says: a name and a probability.
    """
    scratch = np.zeros((len(model), 3))
    heard, stamps = np.empty(len(model) + 1, np.int32), np.full(len(model), -1, np.int32)
    lent, last = np.empty(len(starts), float32), uint64(len(entries) - 1)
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
            name = uint32(said[theirs, 0])
            nats = weights[pair] * (trust * model[name, LOG_RATIO] + durations[spans[pair]])
            ratio = math.exp(float32(max(min(nats, MOST_SUPPORT), -MOST_SUPPORT / 2)))
            lent[entry - start] = factor = support(ratio, said[theirs, 1], model[0, RATIO])
            scratch[name, SCORE] += factor
            heard[count], count, stamps[name] = name, count + (stamps[name] != node), node
            onsets += weights[pair] * (name > 0)
        for place in range(CANDIDATES):
            names[node, place] = 0
        settle(names, odds, jumps, node, model, trust * onsets, heard, count, scratch)
        for entry in range(start, stop):
            theirs = uint32(2 * entries[entry, 1] + (entries[entry, 0] > node))
            undo = math.exp(-lent[entry - start])
            total, best, choice = odds[node, CANDIDATES], 0.0, 0
            for place in range(CANDIDATES):
                mass = odds[node, place] * (undo if names[node, place] == said[theirs, 0] else 1)
                choice = names[node, place] if mass > best else choice
                total, best = total + mass, max(best, mass)
            said[theirs ^ 1, 0], said[theirs ^ 1, 1] = choice, best / max(total, 1e-38)
