"""Small groups: nodes with a burst of new ties, which close on each other."""

from functools import partial

import numpy as np

from shoal.algorithms.connectivity import components
from shoal.algorithms.threads import each, together
from shoal.auto.constants import C
from shoal.auto.description import summed
from shoal.auto.dividing import EVEN, cluster, graph_of, scopes_of, within
from shoal.auto.model import Model
from shoal.auto.weighing import Births, Scales, Suspects


def find_births(suspects: Suspects, model: Model, seed: int) -> Births | None:
    """Groups that describe their members' new ties better than their communities do. Each piece
    of the 2-core is tried whole, and as Louvain divides it at the resolution that suits it."""
    frozen, ends = suspects.frozen, suspects.ends
    degrees, core = np.diff(frozen.starts), np.zeros(frozen.n, np.int32)
    inner = within(frozen, core)
    # A group shows in the ties that labels do not explain.
    labels = np.where(suspects.moved | (len(model.rates) < 2), -1, suspects.labels)
    own = labels[inner.owners()]
    inner = inner.only((own < 0) | (own != labels[inner.entries["other"]]))
    while (weak := (np.diff(inner.starts) < 2) & (core == 0)).any():
        core[weak] = -1
        inner = within(inner, core)
    if len(inner.entries) < 2 * C.group:
        return None
    pieces, own = components(graph_of(inner, EVEN)), np.diff(inner.starts)
    # A piece with one cycle is no denser than chance makes them.
    sizes = np.bincount(pieces)
    dense = ((sizes >= C.group - 1) & (np.bincount(pieces, own) > 2 * sizes))[pieces]
    if not dense.any():
        return None
    core[~dense], frozen = -1, frozen.only(np.repeat(dense, degrees))
    inner, own = within(inner, core), own * dense
    inside, volumes, squares = (np.bincount(pieces, term) for term in (own, degrees, degrees**2))
    ratios = np.maximum(inside * ends / np.maximum(volumes**2 - squares, 1e-9), 1.01)
    shares = volumes**2 / np.maximum(inside, 1) / ends
    resolutions = (ratios - 1) / np.log(ratios) * shares + 1e-9
    search = partial(cluster, graph_of(inner, EVEN), pieces, seed, resolutions)
    scales, parts = together(
        partial(Scales, suspects._replace(frozen=frozen), model), search, len(inner.entries)
    )
    pieces, parts = _numbered(pieces, dense), _numbered(parts, dense)
    whole, divided = each(scales.weigh, (pieces, parts), len(inner.entries))
    homes = scopes_of(parts, pieces)
    finer = summed(divided.evidence, homes, len(whole.evidence)) > whole.evidence
    evidence = np.concatenate([whole.evidence * ~finer, divided.evidence * finer[homes]])
    if not (born := evidence > 0).any():
        return None
    numbers = np.where(born, born.cumsum() - 1, -1)
    groups = np.where(finer[pieces], divided.groups, whole.groups)
    groups = np.where(groups < 0, -1, numbers[groups + len(finer) * finer[pieces]])
    rest = (np.append(*both)[born] for both in zip(whole[2:], divided[2:], strict=True))
    return Births(groups, evidence[born], *rest)


def _numbered(groups: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The groups of the nodes that are `kept`, numbered from 0; and -1 for the others."""
    return np.where(kept, (np.bincount(groups, kept) > 0).cumsum()[groups] - 1, -1)
