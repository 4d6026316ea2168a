"""What the search for small groups makes of suspects that are written out by hand."""

import numpy as np
import pytest

from shoal.auto.births import find_births
from shoal.auto.frozen import AGES, CLASSES, ENTRY, Frozen
from shoal.auto.model import Model, rates_of
from shoal.auto.weighing import Suspects

COUNT, SIZE, MOVERS, OUTSIDE = 1000, 100, 5, 30


@pytest.mark.parametrize("scattered", [False, True])
def test_a_few_who_meet_as_they_join_one_community_are_no_group(scattered):
    """Each has left its own, and has ties to the others and to outsiders, who are all of one
    community unless they are scattered."""
    outsiders = -2 - (100 + np.arange(OUTSIDE) * scattered)
    rows = [[*np.delete(np.arange(MOVERS), node), *outsiders] for node in range(MOVERS)]
    entries = np.zeros(np.size(rows), ENTRY)
    entries["other"], entries["began"] = np.ravel(rows), 1
    frozen, sizes = Frozen(np.arange(MOVERS + 1) * len(rows[0]), entries), np.full(COUNT, SIZE)
    volumes, inside = np.full((COUNT, 2), 10.0 * SIZE), np.full(COUNT, 0.8)
    rates = rates_of(sizes, volumes, inside, np.zeros(COUNT, int), 1)
    labels, moved = np.arange(MOVERS, dtype=np.int32), np.zeros(MOVERS, bool)
    nats = np.full(MOVERS, 5.0)
    suspects = Suspects(frozen, labels, moved, nats, nats, 1e5, np.ones(AGES), sizes)
    found = find_births(suspects, Model(rates, np.ones((CLASSES, CLASSES))), 0)
    assert (found is not None and found.whole.any()) == scattered
