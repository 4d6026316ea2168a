"""What the static methods' options may be."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from shoal.algorithms.static.spectral import MATRICES
from shoal.errors import ShoalError, is_whole


def _whole(least: int) -> tuple[Callable[[Any], bool], str]:
    def fits(value: Any) -> bool:
        return is_whole(value) and value >= least

    return fits, f"a whole number, {least} or more"


def _finite(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


# For each option, a test of its value and the test in words.
RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "k": _whole(1),
    "seed": _whole(0),
    "rounds": _whole(1),
    "rank": _whole(2),
    "sweeps": _whole(1),
    "eigenvector": _whole(2),
    "init": (lambda value: isinstance(value, np.ndarray), "a label for each node"),
    "tau": (_finite, "a number, 0 or more"),
    "resolution": (
        lambda value: value > 0 if _finite(value) else str(value) == "auto",
        'a positive number or "auto"',
    ),
    "matrix": (lambda value: str(value) in MATRICES, f"one of {', '.join(MATRICES)}"),
}


def checked(method: str, known: tuple[str, ...], options: dict[str, Any]) -> dict[str, Any]:
    """The options that are set, or a refusal that names the one at fault. None is the default."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name not in ("k", "seed", *known):
            raise ShoalError(f"{method} has no option {name!r}; it takes {', '.join(known)}")
        fits, wanted = RULES[name]
        if not fits(value):
            raise ShoalError(f"{name} must be {wanted}, not {value!r}")
    return {name: int(v) if isinstance(v, Integral) else v for name, v in given.items()}
