"""The default method on edges that last until they are removed."""

from unittest import mock

import numpy as np
import pytest

from shoal import Tracker
from shoal.auto import upkeep
from shoal.auto.adoption import adopt
from shoal.auto.engine import Engine
from tests.engine.streams import draw, error

seeds = pytest.mark.parametrize("seed", range(2))


def loaded(seed, inside=0.3, **settings):
    """Thirty communities of fifty."""
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(30), 50)
    edges, tracker = draw(rng, labels, inside, 0.001), Tracker(lasting=True, **settings)
    tracker.update(edges)
    return rng, labels, edges, tracker


@seeds
def test_a_mover_is_read_again_and_its_partners_are_not(seed):
    rng, labels, edges, tracker = loaded(seed)
    engine, labels[0] = tracker.method.engine, 29
    strays = np.column_stack([np.arange(100, 200), np.arange(300, 400)])
    new = [(0, node) for node in range(1450, 1465)]
    with mock.patch.object(engine, "revisit", wraps=engine.revisit) as revisit:
        tracker.update(np.vstack([new, strays]), removed=edges[(edges == 0).any(axis=1)])
    assert error(tracker, labels) == 0
    assert sum(len(call.args[0]) for call in revisit.call_args_list) < 10


@seeds
def test_a_static_start_is_searched_with_the_edges_that_gave_it(seed):
    _, labels, _, tracker = loaded(seed, inside=0.2, init="random", k=30)
    assert error(tracker, labels) < 0.02


def test_suspects_who_take_turns_do_not_hold_up_a_load():
    """The first community always suspects one that is not beside it."""
    reviews = []

    def accusing(engine, lot, job, found):
        reviews.append(lot)
        suspects = (
            np.where(lot == 0, 1 + (1 in lot), -1) if len(engine.sizes) > 2 else found.suspects
        )
        return adopt(engine, lot, job, found._replace(suspects=suspects))

    with (
        mock.patch.object(upkeep, "adopt", accusing),
        mock.patch.object(Engine, "reviews", 3),
    ):
        loaded(0)
    assert len(reviews) < 10
