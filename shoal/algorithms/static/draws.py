"""Random numbers inside kernels, from a state of one word that is cheap to pass in."""

import numpy as np
from numpy import uint64

from shoal.algorithms.jit import inline


def seeded(seed: int) -> np.ndarray:
    """A generator's state, which `uniform` and `below` advance."""
    return np.array([int(seed) % 2**64], np.uint64)


@inline
def uniform(state: np.ndarray) -> float:
    """A number in [0, 1), by SplitMix64."""
    state[0] += uint64(0x9E3779B97F4A7C15)
    word = state[0]
    word = (word ^ (word >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> uint64(27))) * uint64(0x94D049BB133111EB)
    return float((word ^ (word >> uint64(31))) >> uint64(11)) * 2.0**-53


@inline
def below(state: np.ndarray, stop: int) -> int:
    """A whole number in [0, stop)."""
    return int(uniform(state) * stop)
