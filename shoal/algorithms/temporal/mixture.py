"""Sorting pairs into two kinds by their transition rates, for algorithm 18 without P and Q."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from shoal.algorithms.temporal.chains import Chains
from shoal.algorithms.temporal.estimates import estimate

# EM on two well-separated kinds settles in a few rounds, and on others is of no use anyway.
_ROUNDS = 12


def two_kinds(transitions: np.ndarray, repeats: np.ndarray) -> Iterator[Chains]:
    """Guesses at the chains, by EM on a mixture of two, from each pair's 3 x 2 transitions.

    A row stands for `repeats` pairs. The kinds may differ in how often they meet or in how long,
    and the rates alone cannot say which kind is inside, so there are several guesses.
    """
    on, kept = transitions[:, :, 1].sum(axis=1), transitions[:, 2, 1]
    often = on * repeats.sum() > np.sum(on * repeats)
    long = kept * on.sum() > kept.sum() * on
    for start in (often, long):
        inside = start.astype(float)
        for _ in range(_ROUNDS):
            shares = np.stack([inside, 1 - inside]) * repeats
            chains = estimate(np.einsum("kp,pab->kab", shares, transitions))
            prior = np.log((shares[0].sum() + 1) / (shares[1].sum() + 1))
            inside = expit(np.einsum("pab,ab->p", transitions, chains.log_ratios()) + prior)
        yield chains
        yield chains.swapped()
