"""A node's name in a timeline: its id as text, after its side in a two-mode graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def names_of(ids: Sequence[Any] | np.ndarray, sides: Any = None) -> list[str]:
    """
    >>> names_of([7, "x"]), names_of([7, 7], ["source", "target"])
    (['7', 'x'], ['source:7', 'target:7'])
    """
    plain = ids.tolist() if isinstance(ids, np.ndarray) else ids
    if sides is None:
        return list(map(str, plain))
    return [f"{side}:{node}" for side, node in zip(sides, plain, strict=True)]


def parts_of(name: str, sided: bool) -> tuple[str, str | None]:
    """The id and the side that a name was made of."""
    if not sided:
        return name, None
    side, _, node = name.partition(":")
    return node, side
