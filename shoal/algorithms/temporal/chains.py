"""The two Markov chains that edges follow: one inside a community, one between two."""

from typing import Any, NamedTuple

import numpy as np

from shoal.errors import ShoalError

# Probabilities are kept this far from 0 and 1 where their logarithm is needed.
LEAST_CHANCE = 1e-15


class Chains(NamedTuple):
    """The chance of an edge, inside a community (mu, P) and between two (nu, Q).

    `mu` and `nu` hold for the first snapshot, `p01` and `q01` after a snapshot without the edge,
    and `p11` and `q11` after one with it.
    """

    mu: float
    nu: float
    p01: float
    q01: float
    p11: float
    q11: float

    @classmethod
    def of(cls, P: Any, Q: Any, mu: Any = None, nu: Any = None) -> Chains:
        """Check what a user gave. Without `mu` or `nu`, a chain starts in its steady state."""
        (p01, p11), (q01, q11) = _transitions("P", P), _transitions("Q", Q)
        mu = _steady(p01, p11) if mu is None else probability("mu", mu)
        nu = _steady(q01, q11) if nu is None else probability("nu", nu)
        return cls(mu, nu, p01, q01, p11, q11)

    @classmethod
    def steady(cls, mu: float, nu: float, p11: float, q11: float) -> Chains:
        """The chains that keep the densities `mu` and `nu`, given how long edges last."""
        for name, value in (("mu", mu), ("nu", nu), ("P11", p11), ("Q11", q11)):
            probability(name, value)
        if mu * (2 - p11) >= 1 or nu * (2 - q11) >= 1:
            raise ShoalError(f"densities of {mu:.3g} and {nu:.3g} are too high: lower the degree")
        return cls(mu, nu, mu * (1 - p11) / (1 - mu), nu * (1 - q11) / (1 - nu), p11, q11)

    def swapped(self) -> Chains:
        """With inside and between changing places."""
        return Chains(self.nu, self.mu, self.q01, self.p01, self.q11, self.p11)

    def table(self) -> np.ndarray:
        """Chances by [inside or between, first or after off or after on, off or on]."""
        on = np.array(self, dtype=np.float64).reshape(3, 2).T
        return np.stack([1 - on, on], axis=-1)

    def logs(self) -> np.ndarray:
        """The logarithms of `table`, kept finite."""
        return np.log(np.maximum(self.table(), LEAST_CHANCE))

    def log_ratios(self) -> np.ndarray:
        """Inside over between, by [first or after off or after on, off or on]."""
        inside, between = self.logs()
        return inside - between

    def describe(self) -> dict[str, Any]:
        """`mu`, `nu`, `P` and `Q` as plain numbers and lists."""
        inside, between = self.table()[:, 1:].tolist()
        return {"mu": float(self.mu), "nu": float(self.nu), "P": inside, "Q": between}


def probability(name: str, value: Any) -> float:
    """`value` as a float between 0 and 1, or a refusal that names it."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.number):
        raise ShoalError(f"{name} must be a number between 0 and 1, not {value!r}")
    if not 0 <= value <= 1:
        raise ShoalError(f"{name} must lie between 0 and 1, not {value}")
    return float(value)


def amount(name: str, value: Any) -> float:
    """`value` as a finite float of at least 0, or a refusal that names it."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < np.inf:
        raise ShoalError(f"{name} must be a number of at least 0, not {value!r}")
    return float(value)


def _transitions(name: str, given: Any) -> tuple[float, float]:
    """The entries 01 and 11 of a 2 x 2 transition matrix, or of the pair of just those two."""
    wanted = f"{name} must be a 2 x 2 transition matrix or the pair ({name}01, {name}11)"
    try:
        matrix = np.asarray(given, dtype=np.float64)
    except TypeError, ValueError:
        raise ShoalError(f"{wanted}, not {given!r}") from None
    if matrix.shape == (2, 2):
        # Matrices are copied from print, to about three digits.
        if not np.allclose(matrix.sum(axis=1), 1, atol=5e-3):
            raise ShoalError(f"each row of {name} must sum to 1, not {matrix.sum(axis=1).tolist()}")
        matrix = matrix[:, 1]
    if matrix.shape != (2,):
        raise ShoalError(f"{wanted}, not {given!r}")
    return probability(f"{name}01", matrix[0]), probability(f"{name}11", matrix[1])


def _steady(onset: float, persistence: float) -> float:
    return onset / (onset + 1 - persistence) if onset else 0.0
