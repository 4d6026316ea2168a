"""Small groups: nodes with a burst of new ties, which close on each other."""

import numpy as np

from shoal.algorithms.connectivity import components
from shoal.auto.constants import C
from shoal.auto.description import summed
from shoal.auto.dividing import EVEN, cluster, graph_of, within
from shoal.auto.model import Model
from shoal.auto.weighing import Births, Suspects, weigh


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
    inside, volumes, squares = (np.bincount(pieces, each) for each in (own, degrees, degrees**2))
    ratios = np.maximum(inside * ends / np.maximum(volumes**2 - squares, 1e-9), 1.01)
    scales = volumes**2 / np.maximum(inside, 1) / ends
    resolutions = (ratios - 1) / np.log(ratios) * scales + 1e-9
    parts = cluster(graph_of(inner, EVEN), pieces, seed, resolutions)
    groupings = [np.where(core < 0, core, each) for each in (pieces, parts)]
    whole, divided = weigh(suspects._replace(frozen=frozen), model, groupings)
    homes = np.zeros(frozen.n, int)
    homes[parts] = pieces
    finer = summed(divided.evidence, homes, frozen.n) > whole.evidence
    evidence = np.concatenate([whole.evidence * ~finer, divided.evidence * finer[homes]])
    if not (born := evidence > 0).any():
        return None
    numbers = np.where(born, born.cumsum() - 1, -1)
    groups = np.where(finer[pieces], divided.groups, whole.groups)
    groups = np.where(groups < 0, -1, numbers[groups + frozen.n * finer[pieces]])
    rest = (np.append(*both)[born] for both in zip(whole[2:], divided[2:], strict=True))
    return Births(groups, evidence[born], *rest)
