"""What a review is given, and what it hands back."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shoal.auto.description import Blocks, Kind
from shoal.auto.frozen import Frozen
from shoal.auto.model import Model


class Job(NamedTuple):
    freeze: Callable[[bool], Frozen]
    """The members' ties: the recent ones, or all."""
    beliefs: np.ndarray
    """The members' beliefs, with their communities numbered from 0."""
    circles: np.ndarray | None
    """Their circles so far."""
    recent: bool
    """Whether to search the recent ties, or all."""
    young: bool
    """Whether all ties are recent."""
    grown: bool
    """Whether there is a past to have changed from."""
    price: float
    """What a revision pays for each tie of the nodes that it moves."""
    fixed: bool
    """Whether k is given, so that only circles are sought."""
    keen: np.ndarray
    """The communities in which faint structure is sought too."""
    kind: Kind
    parents: np.ndarray | None
    """Each community's parent, if there is a coarser level."""
    outside: np.ndarray
    """Every community's share, by its own number."""
    pull: np.ndarray
    model: Model
    seed: int


class Change(NamedTuple):
    """Communities that divide or join. The last two arrays have an item for each whole."""

    parts: np.ndarray
    """Each node's part."""
    wholes: np.ndarray
    """Each part's whole."""
    evidence: np.ndarray
    """The nats in favour, or 0 for a whole that is to stay as it is."""
    ages: np.ndarray
    """The rounds since the network changed, or 0 if only the estimate did."""


class Findings(NamedTuple):
    blocks: Blocks
    """The communities as they were."""
    splits: Change | None
    merges: Change | None
    after: Blocks
    """The communities if every split is made."""
    circles: np.ndarray
    """The members' beliefs at the finer level."""
    work: int
    """About how many entries it read."""
    suspects: np.ndarray
    """For each community, an outsider that it may merge with, or -1."""
