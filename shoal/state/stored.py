"""Turning objects into the trees that checkpoints hold, and growing their arrays."""

from copy import deepcopy
from typing import Any, ClassVar

import numpy as np

from shoal.errors import ShoalError
from shoal.state.checkpoint import Tree


class Stored:
    """An object whose state is the attributes that it and its bases list in `FIELDS`.

    These lists are the checkpoint's schema: changing one needs a new format and a migration.
    A field is an array, a JSON value or another `Stored`. A tree names it without any leading
    underscore.
    """

    FIELDS: ClassVar[str] = ""

    @classmethod
    def schema(cls) -> dict[str, str]:
        """The attribute behind each name in the tree."""
        fields = " ".join(vars(base).get("FIELDS", "") for base in cls.__mro__[::-1]).split()
        return {field.lstrip("_"): field for field in fields}

    def state(self) -> Tree:
        """The state as a tree. Its arrays are views, good until the next update."""
        return {name: _stored(getattr(self, field)) for name, field in self.schema().items()}

    def restore(self, tree: Tree) -> None:
        """Take a copy of a tree's state, on an object that was built with the same settings."""
        schema, owner = self.schema(), type(self).__name__
        if odd := sorted(schema.keys() ^ tree.keys()):
            problem = "lacks" if odd[0] in schema else "has an unknown"
            raise ShoalError(f"this checkpoint {problem} field {odd[0]!r} of {owner}")
        for name, field in schema.items():
            value, fresh = tree[name], getattr(self, field)
            if _kind(value) != _kind(fresh):
                raise ShoalError(f"this checkpoint's field {name!r} of {owner} has the wrong type")
            if isinstance(fresh, Stored):
                fresh.restore(value)
            elif isinstance(value, np.ndarray):
                setattr(self, field, _copied(value, len(value)))
            else:
                setattr(self, field, deepcopy(value))


def grown(array: np.ndarray, size: int, fill: Any = 0) -> np.ndarray:
    """The array with at least `size` rows, the new ones set to `fill`."""
    if len(array) >= size:
        return array
    larger = _copied(array, size)
    if isinstance(fill, np.generic | np.ndarray) or fill != 0:
        as_bytes(larger)[len(array) :] = as_bytes(np.array(fill, array.dtype))
    return larger


def _copied(array: np.ndarray, size: int) -> np.ndarray:
    copy = np.zeros((size, *array.shape[1:]), array.dtype)  # Untouched pages cost no memory.
    as_bytes(copy)[: len(array)] = as_bytes(array)
    return copy


def as_bytes(array: np.ndarray) -> np.ndarray:
    """A view in which records are copied at once, and not field by field."""
    return array.view(f"V{array.itemsize}") if array.dtype.names else array


def _stored(value: Any) -> Any:
    if isinstance(value, Stored):
        return value.state()
    return value.item() if isinstance(value, np.generic) else value


def _kind(value: Any) -> Any:
    """What a field must keep: an array's type and dimensions, or being a tree, or neither."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim
    return isinstance(value, Stored | dict)
