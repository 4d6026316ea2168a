"""Turning objects into the trees that checkpoints hold, and growing their arrays."""

from copy import deepcopy
from typing import Any

import numpy as np

from shoal.state.checkpoint import Tree


class Stored:
    """An object whose public attributes are its state.

    They are arrays, JSON values or other `Stored` objects, and their names are part of the
    checkpoint format. Attributes with a leading underscore are links or scratch space.
    """

    def state(self) -> Tree:
        """The state as a tree. Its arrays are views, good until the next update."""
        return {
            name: value.state() if isinstance(value, Stored) else _plain(value)
            for name, value in vars(self).items()
            if not name.startswith("_")
        }

    def restore(self, tree: Tree) -> None:
        """Take a copy of a tree's state, on an object that was built with the same settings."""
        for name, value in tree.items():
            if isinstance(part := getattr(self, name, None), Stored):
                part.restore(value)
            elif isinstance(value, np.ndarray) and value.ndim:
                setattr(self, name, _copied(value, len(value)))
            else:
                setattr(self, name, deepcopy(value))


def grown(array: np.ndarray, size: int, fill: Any = 0) -> np.ndarray:
    """The array with at least `size` rows, the new ones set to `fill`."""
    if len(array) >= size:
        return array
    larger = _copied(array, size)
    if fill != 0:
        larger[len(array) :] = fill
    return larger


def _copied(array: np.ndarray, size: int) -> np.ndarray:
    copy = np.zeros((size, *array.shape[1:]), array.dtype)  # Untouched pages cost no memory.
    whole = f"V{array.itemsize}" if array.dtype.names else array.dtype  # Not field by field.
    copy.view(whole)[: len(array)] = array.view(whole)
    return copy


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
