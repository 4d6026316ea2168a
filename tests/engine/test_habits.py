"""The default method on small streams that have the habits of real ones."""

import numpy as np
import pytest

from shoal.auto.drift import Drift
from tests.engine import checks
from tests.support import cases

HABITS = [
    checks.teams_and_divisions_are_levels,
    checks.movers_with_strong_ties_are_followed,
    checks.a_gathering_changes_nothing,
    checks.a_reorganisation_is_followed_once_it_has_outlasted_a_gathering,
    checks.visitors_change_nothing,
    checks.hubs_do_not_bind,
    checks.parts_that_never_meet_are_apart,
    checks.a_ring_is_born_and_its_members_return,
    checks.a_shuffled_stream_has_no_changes,
    checks.a_merge_gives_the_sizes_of_its_parts,
    checks.a_node_of_two_communities_is_not_sure,
    checks.a_mover_who_keeps_a_few_old_ties_is_followed,
    checks.confidence_is_honest,
]


@pytest.mark.parametrize("seed", cases([1, 2], 1))
@pytest.mark.parametrize("check", HABITS)
def test_with_no_settings(check, seed):
    check(seed)


@pytest.mark.parametrize("rounds", [0.5, 6, 20])
def test_mingling_outlasts_a_gathering_however_long_a_snapshot_takes(rounds):
    drift = Drift()
    for now in np.arange(0, 150, rounds):
        drift.note_mixing(now, 1000, 900 if now < 100 else 100, 0.1, 1.0)
        if drift.outlasted(now, 1.0):
            break
    assert 120 <= now <= 136
