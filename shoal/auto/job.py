"""What a review is given, and what it hands back."""

from typing import NamedTuple

import numpy as np

from shoal.auto.description import Kind, MarkSample
from shoal.auto.model import Model
from shoal.auto.reader import Reader


class Job(NamedTuple):
    reader: Reader
    members: np.ndarray
    first: int
    """The first of the members' places."""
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
    futile: int
    """How many searches in a row have found nothing in any of those."""
    kind: Kind
    parents: np.ndarray | None
    """Each community's parent, if there is a coarser level."""
    outside: np.ndarray
    """Every community's share, by its own number."""
    pull: np.ndarray
    model: Model
    seed: int


class Change(NamedTuple):
    """Communities that divide or join."""

    wholes: np.ndarray
    """Each part's whole."""
    evidence: np.ndarray
    """For each whole, the nats in favour, or 0 if it is to stay as it is."""
    ages: np.ndarray
    """And the rounds since the network changed, or 0 if only the estimate did."""
    inside: np.ndarray
    """For each community that would come of it, the share of its ties' ends that lead inside."""
    parts: np.ndarray = np.empty(0, np.int32)
    """Of a split, each node's part."""


class Findings(NamedTuple):
    """It holds no ties, since it may have to travel."""

    inside: np.ndarray
    """For each community as it was, the share of its ties' ends that lead inside, or NaN."""
    splits: Change | None
    merges: Change | None
    marks: MarkSample
    """Of the communities if every split is made."""
    circles: np.ndarray
    sureness: np.ndarray
    """The members' labels at the finer level, and the chance that each is right."""
    counts: np.ndarray
    """The circles of each community."""
    contrasts: np.ndarray
    """And as `Blocks.contrasts` gives them, a typical one's share and closeness."""
    degrees: np.ndarray
    """The ties of each member that were read."""
    fellows: np.ndarray | None
    """Each member's recent ties in its community and in its circle so far, if those were read."""
    work: int
    """About how many entries it read."""
    suspects: np.ndarray
    """For each community, an outsider that it may merge with, or -1."""
