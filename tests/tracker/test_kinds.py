"""Weighted, directed and two-mode edges, and every combination with lasting ones."""

import warnings
from threading import Event

import numpy as np
import pandas as pd
import pytest

import shoal
from shoal import ShoalError, Tracker
from shoal.daemon.config import parse
from shoal.daemon.service import Daemon
from tests.tracker.streams import (
    KINDS,
    cliques,
    drawn,
    each_kind,
    fed,
    found,
    groups_of,
    log_of,
    pairs_of,
    saved,
    sets,
    snapshots,
)

TRUTH = np.arange(60) % 3


def complete(steps=10, unit=1.0):
    """Every pair meets in every snapshot, and only the weights tell the groups apart."""
    rng, pairs = np.random.default_rng(0), np.array(cliques(range(len(TRUTH))))
    means = np.where(TRUTH[pairs[:, 0]] == TRUTH[pairs[:, 1]], 5 * unit, unit)
    ends = {"source": pairs[:, 0], "target": pairs[:, 1]}
    return [
        pd.DataFrame(ends | {"time": t, "weight": means * rng.lognormal(0, 0.3, len(pairs))})
        for t in range(steps)
    ]


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6, 1e-30, 1e27])
def test_weights_alone_show_the_groups_in_any_unit(unit):
    assert found(fed(complete(unit=unit))) == sets(TRUTH)


def test_the_unit_changes_no_label_and_no_confidence_on_the_way():
    trackers = Tracker(), Tracker()
    for rows in snapshots(log_of({})):
        trackers[0].update(rows)
        trackers[1].update(rows.assign(weight=rows.weight * 1024))
        one, other = (tracker.partition() for tracker in trackers)
        assert one.to_dict() == other.to_dict()
        assert one.confidence == pytest.approx(other.confidence, abs=1e-3)


def test_weights_can_be_ignored():
    log = pd.concat(complete(4))
    assert found(shoal.track(log, 1).tracker) == sets(TRUTH)
    assert len(shoal.track(log, 1, weights=False).partition().sizes()) == 1


def test_weights_that_are_noise_do_no_harm():
    log = log_of({})
    log["weight"] = np.random.default_rng(0).lognormal(0, 3, len(log))
    assert found(fed(snapshots(log))) == groups_of({})


@pytest.mark.parametrize("weighted", [False, True])
def test_repeats_add_up(weighted):
    rng, whole, parts = np.random.default_rng(0), Tracker(), Tracker()
    for rows in snapshots(log_of({})):
        edges = np.repeat(rows[["source", "target"]].to_numpy(), rows.weight.astype(int), axis=0)
        edges = rng.permuted(rng.permutation(edges), axis=1)
        if weighted:
            edges = [(*edge, share) for edge in edges.tolist() for share in (0.25, 0.75)]
        assert whole.update(rows).edges == parts.update(edges).edges == len(rows)
        assert whole.partition().to_dict() == parts.partition().to_dict()
    assert pairs_of(whole) == pytest.approx(pairs_of(parts))


def test_explain_gives_a_ties_weight():
    tracker = fed([[("a", "b", 2.5), ("b", "a", 4), ("a", "c", 1), ("b", "c", 9)]])
    traffic = {each["node"]: each["traffic"] for each in tracker.explain("a")["neighbours"]}
    assert traffic == pytest.approx({"b": 6.5, "c": 1})


def test_a_direction_makes_two_pairs():
    edges = [("a", "b", 2), ("b", "a", 5), ("a", "b", 1)]
    assert pairs_of(fed([edges], directed=True)) == {("a", "b"): 3, ("b", "a"): 5}
    assert pairs_of(fed([edges])) == {("a", "b"): 8}


def test_a_node_that_only_sends_or_only_receives_is_with_its_group():
    rng = np.random.default_rng(0)
    chance = np.where(TRUTH[:, None] == TRUTH, 0.15, 0.004)
    chance[:6], chance[:, 6:12] = 0, 0
    tracker = fed([drawn(rng, chance, ordered=True) for _ in range(20)], directed=True)
    assert found(tracker) == sets(TRUTH)


def test_one_id_on_two_sides_is_two_nodes():
    kinds = {"bipartite": True}
    tracker = fed(snapshots(log_of(kinds)), **kinds)
    labels = tracker.partition().to_dict()
    assert labels["source", 7] != labels["target", 7]
    assert tracker.lookup([7]).to_dict() == {key: labels[key] for key in labels if key[1] == 7}
    for side, other in [("source", "target"), ("target", "source")]:
        why = tracker.explain(7, side=side)
        assert (why["side"], why["community"]) == (side, labels[side, 7])
        assert {each["side"] for each in why["neighbours"]} == {other}
    with pytest.raises(ShoalError, match="both sides have a node 7"):
        tracker.explain(7)
    with pytest.raises(ShoalError, match="only for a bipartite"):
        fed([[(7, 8)]]).explain(7, side="source")


def test_sides_are_forgotten_apart_and_an_id_may_meet_itself():
    tracker = fed([[(7, 7), (8, 7)]], bipartite=True, forget_after=1)
    assert pairs_of(tracker).keys() == {(7, 7), (8, 7)}
    update = tracker.update([(8, 7)])
    assert (update.forgotten.tolist(), update.forgotten_side.tolist()) == ([7], ["source"])
    assert tracker.partition().to_dict().keys() == {("source", 8), ("target", 7)}


@each_kind
def test_the_groups_are_found_and_a_checkpoint_changes_nothing(kinds, tmp_path):
    whole, resumed = Tracker(**kinds), Tracker(**kinds)
    for rows in snapshots(log_of(kinds)):
        resumed.save(tmp_path / "resumed.shoal")
        resumed = Tracker.load(tmp_path / "resumed.shoal")
        one, other = whole.update(rows), resumed.update(rows)
        assert (one.events, one.parameters) == (other.events, other.parameters)
        assert one.changed.to_dict() == other.changed.to_dict()
    assert found(resumed) == groups_of(kinds)
    assert resumed.nodes().equals(whole.nodes())


@each_kind
def test_the_daemon_writes_what_the_library_finds(kinds, tmp_path):
    log, out = log_of(kinds), tmp_path / "labels.csv"
    log.to_csv(tmp_path / "log.csv", index=False)
    config = {
        "source": {"type": "file", "path": str(tmp_path / "log.csv")},
        "window": {"size": 1},
        "tracker": kinds,
        "sink": {"type": "csv", "path": str(out)},
        "checkpoint": {"path": str(tmp_path / "checkpoints")},
        "http": {"port": 0},
    }
    for _ in range(2):
        Daemon(parse(config), Event()).run()
    written = pd.read_csv(out)
    last = written.groupby(["side", "node"] if kinds["bipartite"] else "node").community.last()
    assert sets(last.to_dict()) == groups_of(kinds)
    assert last.to_dict() == fed(snapshots(log), **kinds).partition().to_dict()
    assert len(written) == len(shoal.track(log, 1, **kinds).to_frame())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weight", [-1, np.nan, np.inf, "heavy"])
def test_a_bad_weight_leaves_the_tracker_as_it_was(kind, weight, tmp_path):
    tracker = fed([cliques(range(6))], **{kind: True})
    before = saved(tracker, tmp_path)
    with pytest.raises(ShoalError, match=rf"the edge \(1, 99\) has weight {weight}"):
        tracker.update([(0, 98, 1.0), (1, 99, weight)])
    assert saved(tracker, tmp_path) == before


@pytest.mark.parametrize("kind", KINDS)
def test_other_methods_refuse_a_kind_of_edge(kind):
    with pytest.raises(ShoalError, match=f'only the method "auto" takes {kind}'):
        Tracker(method="rates", **{kind: True})


def test_other_methods_say_once_that_they_ignore_weights():
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        fed(snapshots(log_of({}, 3)), method="rates")
    assert ["ignores weights" in str(each.message) for each in said] == [True]
