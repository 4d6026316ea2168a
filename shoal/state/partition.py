"""Nodes with their communities."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from shoal.errors import ShoalError

# How many community sizes a repr lists.
_SHOWN_SIZES = 6

SIDES = np.array(["source", "target"], object)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Partition:
    """Aligned, read-only arrays: node ids, community ids (-1 for none) and confidence."""

    nodes: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray
    side: np.ndarray | None = None
    """In a two-mode graph, whether each node is a "source" or a "target"."""

    def __post_init__(self) -> None:
        for array in (self.nodes, self.labels, self.confidence, self.side):
            if array is not None:
                array.setflags(write=False)

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        sizes = list(self.sizes().values())
        parts = [
            f"{len(self):,} node{'' if len(self) == 1 else 's'}",
            f"{len(sizes):,} communit{'y' if len(sizes) == 1 else 'ies'}",
        ]
        if sizes:
            shown = ", ".join(map(str, sizes[:_SHOWN_SIZES]))
            parts.append(f"sizes [{shown}{', ...' if len(sizes) > _SHOWN_SIZES else ''}]")
        if unlabelled := len(self) - sum(sizes):
            parts.append(f"{unlabelled:,} unlabelled")
        if (known := self.confidence[~np.isnan(self.confidence)]).size:
            parts.append(f"mean confidence {known.mean():.2f}")
        return f"Partition({', '.join(parts)})"

    def sizes(self) -> dict[int, int]:
        """The size of each community, largest first."""
        labels, counts = np.unique(self.labels[self.labels >= 0], return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return dict(zip(labels[order].tolist(), counts[order].tolist(), strict=True))

    def to_dict(self) -> dict[Any, int]:
        """Each node's community. In a two-mode graph a key is (side, id)."""
        keys = self.nodes.tolist()
        if self.side is not None:
            keys = list(zip(self.side.tolist(), keys, strict=True))
        return dict(zip(keys, self.labels.tolist(), strict=True))

    def to_sets(self) -> list[set[Any]]:
        """The communities, largest first, then a set of one for each node without a label."""
        members: dict[int, set[Any]] = {label: set() for label in self.sizes()}
        alone = []
        for node, label in self.to_dict().items():
            if label >= 0:
                members[label].add(node)
            else:
                alone.append({node})
        return [*members.values(), *alone]

    def to_frame(self, library: str = "pandas") -> Any:
        """A "pandas", "polars" or "pyarrow" table of `node`, `community` and `confidence`."""
        names = {"node": self.nodes} | ({} if self.side is None else {"side": self.side})
        return make_frame(
            names | {"community": self.labels, "confidence": self.confidence}, library
        )


@cache
def empty_partition(id_type: type, two_modes: bool = False) -> Partition:
    """The partition of no nodes, which most small updates report."""
    side = np.empty(0, object) if two_modes else None
    return Partition(np.empty(0, id_type), np.empty(0, np.int64), np.empty(0, np.float32), side)


def make_frame(columns: dict[str, np.ndarray], library: str) -> Any:
    """A data frame of the named library, which is imported only now."""
    makers = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
    if library not in makers:
        raise ShoalError(f"library must be one of {', '.join(makers)}, not {library!r}")
    try:
        make = getattr(import_module(library), makers[library])
    except ImportError:
        raise ShoalError(f"{library} is not installed: pip install {library}") from None
    return make({name: _frame_column(values) for name, values in columns.items()})


def _frame_column(values: np.ndarray) -> Any:
    """A frame's column has one type, so integer ids among text ones become text."""
    return list(map(str, values.tolist())) if values.dtype == object else values.copy()
