"""Each constant of the default method has a check that fails without it.

A check reads the tracker's answers where a small stream shows the difference plainly. Otherwise it
reads the part that uses the constant, or counts the work that the constant saves.
"""

import sys
from contextlib import contextmanager, suppress
from unittest import mock

import numpy as np
import pytest
from numba.extending import is_jitted

from shoal.algorithms.scores import accuracy
from shoal.auto import attention, description, dividing, marks, method, model, schedule, upkeep
from shoal.auto import engine as engine_module
from shoal.auto.constants import C
from shoal.auto.description import Blocks, Kind
from shoal.auto.frozen import CLASSES
from shoal.auto.marks import Marks
from shoal.auto.model import rates_of
from shoal.auto.refitting import proposals, refit
from tests.engine import checks
from tests.engine.checks import calls, days, settled
from tests.engine.streams import clique, draw, feed, tracked

EDGES = Kind(arcs=False)


@contextmanager
def replaced(**values):
    """Other constants in every module. Compiled kernels keep those that they were built with."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("shoal.auto.") and hasattr(module, "C"):
                old, new = module.C, module.C._replace(**values)
                patch.setattr(module, "C", new)
                if hasattr(module, "BIRTH_WINDOW"):
                    window = module.BIRTH_WINDOW * new.burst / old.burst
                    patch.setattr(module, "BIRTH_WINDOW", window)
        yield


def has_fields(value):
    return isinstance(value, np.ndarray) and value.dtype.names


def as_python(kernel):
    def run(*given):
        return kernel.py_func(*(x.view(np.recarray) if has_fields(x) else x for x in given))

    return run


@contextmanager
def interpreted(*modules):
    """Run these modules' kernels as Python, which reads the constants afresh."""
    with pytest.MonkeyPatch.context() as patch:
        for module in modules:
            plain = {
                key: as_python(value) for key, value in vars(module).items() if is_jitted(value)
            }
            plain |= {"exp": np.exp, "log": np.log, "prefetch": lambda *_: None}
            for key, value in plain.items():
                patch.setattr(module, key, value, raising=False)
        yield


def frozen_ties(tracker):
    """All ties as a review reads them, and the id of each of its nodes."""
    engine = tracker.method.engine
    with engine.shards.placing(slots := engine.ties.present()):
        return engine.reader().reviewed_ties(engine.shards.shard, slots), tracker.partition().nodes


def flagged(seed, flag):
    """The share of nodes that a snapshot of a steady stream leaves with this flag."""
    rng, labels, tracker = settled(seed, size=100, history=20, inside=0.02, between=0.001)
    with (
        interpreted(attention),
        mock.patch.object(method, "heed", wraps=attention.heed) as heed,
    ):
        tracker.update(draw(rng, labels, 0.02, 0.001))
    return np.mean(heed.call_args.args[-1] & flag > 0)


def a_large_graph_has_a_shorter_memory(seed):
    rng = np.random.default_rng(seed)
    small, large = (tracked(rng.permutation(n).reshape(-1, 2) for _ in "ab") for n in (50, 50_000))
    assert large.method.engine.ties.memory < small.method.engine.ties.memory / 2


def chatter_does_not_wear_the_memory_out(seed):
    rng, labels, tracker = settled(seed)
    pairs, chatter = tracker.stats()["pairs"], draw(rng, labels, 0.1, 0)[:120]
    feed(tracker, [chatter[::2], chatter[1::2]] * 70)
    assert tracker.stats()["pairs"] > 0.9 * pairs


def groups_that_take_turns_are_told_apart(seed):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1], 14)
    turns = [days(rng, np.where(labels == k, k, -1), 12, 0.08) for k in (0, 1)]
    tracker = tracked([*turns[0], [(0, 14), (1, 15)], *turns[1]], k=1)
    frozen, ids = frozen_ties(tracker)
    blocks = Blocks.of(frozen, labels[ids].astype(np.int32), EDGES)
    assert blocks.saved()[0] > 0.5 * len(frozen.entries) / 2


def tiny_snapshots_share_an_upkeep(seed):
    rng, labels, tracker = settled(seed)
    edges, upkeeps = rng.permutation(draw(rng, labels, 0.1, 0))[:60], tracker.method.upkeep
    with mock.patch.object(upkeeps, "run", wraps=upkeeps.run) as run:
        feed(tracker, edges[:, None])
    assert run.call_count < 15


def a_node_that_meets_everyone_is_a_hub(seed):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(8), 15)
    tracker = tracked(days(rng, labels, 20, 0.2, 0.001, lambda: calls(rng, [120] * 3, 120)))
    engine, slot = tracker.method.engine, np.flatnonzero(tracker.partition().nodes == 120)
    engine.labels.beliefs["hub"][slot] = 0
    engine.revisit(slot.astype(np.int32))
    assert engine.labels.beliefs["hub"][slot] > 0.5


def repeats_keep_apart_those_who_never_meet(_):
    pairs = [(first, first + 1) for first in range(0, 8, 2)]
    frozen, ids = frozen_ties(tracked([pairs] * 20, k=1))
    with interpreted(description, marks):
        assert Blocks.of(frozen, (ids // 2).astype(np.int32), EDGES).saved()[0] > 20


def a_ring_needs_no_review(seed):
    rng, labels, tracker = settled(seed, count=10, size=40, inside=0.03, between=0.0003)
    pairs = rng.permutation(clique(range(0, 400, 40)))
    with mock.patch.object(tracker.method.upkeep, "run"):
        ring = days(rng, labels, 9, 0.01, 0.0001, iter(np.split(pairs, 9)).__next__)
        assert "birth" in [event.kind for event in feed(tracker, ring)]


def one_heavy_tie_is_not_proof(_):
    pools = Marks(np.full((2, CLASSES), 125.0))
    heavy, light = 1000 * np.array([[1, 7.5, 12], [1, 7.5, 3]])
    assert 1 < pools.log_ratios(heavy, light).max() < 4


def one_tie_does_not_fix_a_rate(_):
    sizes, volumes = np.array([50.0] * 8 + [2]), np.repeat([[300.0]] * 8 + [[0.5]], 2, axis=1)
    with interpreted(model):
        rates = rates_of(sizes, volumes, np.array([0.95] * 8 + [0]), np.zeros(9, int), 0.1)
    assert rates["ratio"][-1] > 1


def a_clique_of_hubs_has_a_description(_):
    leaves = [(leaf % 4, leaf) for leaf in range(4, 100)]
    frozen, ids = frozen_ties(tracked([clique(range(4)) + leaves], k=1))
    saved = np.nan
    with suppress(ZeroDivisionError), interpreted(description, marks):
        saved = Blocks.of(frozen, (ids < 4).astype(np.int32), EDGES).saved()
    assert np.isfinite(saved)


def rows_of_sure_nodes_are_not_read_again(seed):
    assert flagged(seed, attention.DOUBTED) < 0.4


def usual_ties_make_few_suspects(seed):
    assert flagged(seed, attention.BURSTING) < 0.1


def a_crowd_of_suspects_is_thinned(seed):
    rng, labels, tracker = settled(seed, size=150, inside=0.01, between=0.0001)
    tracker.update(draw(rng, labels, 0.01, 0.01))
    assert 0 < len(tracker.method.bursting) < 150


def searches_are_earned_without_an_allowance(seed):
    spy = mock.patch.object(upkeep, "review", wraps=upkeep.review)
    with replaced(allowance=0.0), spy as review:  # Beside a large graph, it is as good as none.
        settled(seed)
    assert any(not call.args[1].recent for call in review.call_args_list)


def a_small_graph_is_searched_afresh(seed):
    with mock.patch.object(upkeep, "refitting", wraps=upkeep.refitting) as search:
        settled(seed)
    assert search.call_count > 3


def a_review_holds_part_of_a_large_graph(seed):
    rng, n = np.random.default_rng(seed), 20_000
    source = rng.integers(n, size=(4, 150_000))
    target = source // 200 * 200 + rng.integers(200, size=source.shape)
    engine = tracked(np.stack([source, target], axis=2)).method.engine
    engine.labels.communities["unsearched"] = np.inf
    lots = schedule.due_in_full(engine, np.inf)
    assert max(engine.volumes[lot].sum() for lot in lots) < engine.volumes.sum() / 2


def searches_wait_for_new_ties(seed):
    rng, labels, tracker = settled(seed, size=100, inside=0.02, between=0.0005)
    with mock.patch.object(upkeep, "review", wraps=upkeep.review) as review:
        feed(tracker, days(rng, labels, 20, 0.004, 0.0001))
    assert review.call_count < 10


def spoiled(seed, share, inside, between):
    """Some ties, their communities, and those with a share of the labels drawn again."""
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(4, dtype=np.int32), 100)
    frozen, ids = frozen_ties(tracked([draw(rng, labels, inside, between)], k=1))
    drawn = rng.integers(4, size=len(ids), dtype=np.int32)
    return frozen, labels[ids], np.where(rng.random(len(ids)) < share, drawn, labels[ids])


def polishing_mends_wrong_labels(seed):
    frozen, truth, labels = spoiled(seed, 0.3, 0.12, 0.005)
    found = dividing.polished(Blocks.of(frozen, labels, EDGES), np.zeros(frozen.n, np.int32))
    assert accuracy(found.beliefs["label"], truth) > 0.95


def doubt_wins_back_part_of_the_cost_of_labels(seed):
    frozen, truth, _ = spoiled(seed, 0, 0.05, 0.01)
    blocks = Blocks.of(frozen, truth, EDGES)
    found = dividing.polished(blocks, np.zeros(frozen.n, np.int32), merging=False)
    assert found.saved[0] > blocks.relabelled(found.beliefs["label"].copy()).saved()[0] + 10


def labels_rest_where_any_boundary_would_do(seed):
    rng, source = np.random.default_rng(seed), np.repeat(np.arange(400), 20)
    pull = np.ones((CLASSES, CLASSES))
    given, moves = (proposals(pull), EDGES, pull, None), 0
    for _ in range(8):
        circle = np.column_stack([source, (source + rng.integers(1, 50, len(source))) % 400])
        frozen = frozen_ties(tracked([circle], k=1))[0]
        labels = refit(frozen, np.zeros(400, np.int32), *given, 0, 0)[0]
        price = engine_module.C.inertia
        moves += sum(refit(frozen, labels, *given, each, price) is not None for each in range(1, 6))
    assert moves < 9


def ties_made_at_a_gathering_are_not_trusted(seed):
    rng, _, tracker = checks.organisation(seed)
    usual = tracker.method.engine.drift.trust[:4].min()
    feed(tracker, days(rng, np.zeros(150), 5, 0.04))
    assert tracker.method.engine.drift.trust[:4].min() < usual / 2


def a_hopeless_proposal_is_not_polished(seed):
    frozen = spoiled(seed, 0, 0.01, 0.01)[0]
    given = np.zeros(frozen.n, np.int32), EDGES, np.ones((CLASSES, CLASSES)), np.zeros(1, bool)
    assert dividing.divide(frozen, *given, seed).work == 0


def clear_communities_are_not_searched_for_faint_ones(seed):
    rng, labels, tracker = settled(seed)
    with mock.patch.object(dividing, "spectral_proposals", return_value=[]) as search:
        feed(tracker, days(rng, labels, 10))
    assert not search.called


# For each constant: a value that takes its effect away, and the check that then fails.
WITHOUT = {
    "memory": (4.0, checks.faint_communities_are_found),
    "store": (np.inf, a_large_graph_has_a_shorter_memory),
    "recent": (1e6, checks.a_split_is_found_soon),
    "burst": (1e-6, a_ring_needs_no_review),
    "rest": (1e-9, chatter_does_not_wear_the_memory_out),
    "period": (0.0, groups_that_take_turns_are_told_apart),
    "tick": (1e-9, tiny_snapshots_share_an_upkeep),
    "hazard": (1e-30, checks.the_first_mover_is_followed_soon),
    "odd": (1e-30, a_node_that_meets_everyone_is_a_hub),
    "mark": (np.inf, one_heavy_tie_is_not_proof),
    "mingle": (1e-9, ties_made_at_a_gathering_are_not_trusted),
    "habit": (1e9, repeats_keep_apart_those_who_never_meet),
    "shrinkage": (0.0, one_tie_does_not_fix_a_rate),
    "slack": (1.0, a_clique_of_hubs_has_a_description),
    "sure": (1e9, rows_of_sure_nodes_are_not_read_again),
    "shelter": (np.inf, checks.a_mover_who_keeps_a_few_old_ties_is_followed),
    "margin": (1e-9, checks.noise_is_one_community),
    "refund": (0.0, doubt_wins_back_part_of_the_cost_of_labels),
    "change": (1e9, checks.a_merge_gives_the_sizes_of_its_parts),
    "inertia": (0.0, labels_rest_where_any_boundary_would_do),
    "group": (1, checks.a_few_who_meet_are_no_community),
    "surprise": (-np.inf, usual_ties_make_few_suspects),
    "suspects": (1.0, a_crowd_of_suspects_is_thinned),
    "effort": (0.0, searches_are_earned_without_an_allowance),
    "allowance": (0.0, a_small_graph_is_searched_afresh),
    "job": (10**12, a_review_holds_part_of_a_large_graph),
    "growth": (1e-6, searches_wait_for_new_ties),
    "sweeps": (0, polishing_mends_wrong_labels),
    "hope": (-1e9, a_hopeless_proposal_is_not_polished),
    "clear": (2.0, clear_communities_are_not_searched_for_faint_ones),
}


def test_every_constant_has_a_check():
    assert sorted(WITHOUT) == sorted(C._fields)


@pytest.mark.parametrize("name", WITHOUT)
@pytest.mark.slow
def test_a_check_passes_with_a_constant_and_fails_without(name):
    value, check = WITHOUT[name]
    # The defaults come first, so that no kernel is compiled and cached with another value.
    settled(0, history=5)
    check(0)
    with replaced(**{name: value}), pytest.raises(AssertionError):
        check(0)
