"""The tables of nodes, links, ties and spells, against sums that pandas makes of the input."""

import numpy as np
import pandas as pd
import pytest

import shoal
from shoal import ShoalError, Tracker
from tests.tracker.streams import (
    cliques,
    each_kind,
    fed,
    log_of,
    nested,
    ordered,
    pairs_of,
    snapshots,
)


def standing(log):
    """The edges that a lasting log leaves."""
    return log.drop_duplicates(["source", "target"], keep="last").query("op == 'add'")


def check_tables(tracker, edges, level="main"):
    labels, two = tracker.partition(level).to_dict(), tracker.settings["bipartite"]
    keys = {end: [(end, n) if two else n for n in edges[end]] for end in ("source", "target")}
    homes = pd.DataFrame({end: [labels[key] for key in keys[end]] for end in keys})
    weight = edges.weight.to_numpy()
    ends = pd.DataFrame(
        {
            "node": keys["source"] + keys["target"],
            "own": [*homes.source, *homes.target],
            "other": [*homes.target, *homes.source],
            "weight": np.tile(weight, 2),
        }
    )
    activity = ends.groupby("node").weight.sum()
    inside = (ends.weight * (ends.own == ends.other)).groupby(ends.node).sum() / activity
    squares = (ends.groupby(["node", "other"]).weight.sum() ** 2).groupby("node").sum()
    expected = {"activity": activity, "inside": inside, "bridging": 1 - squares / activity**2}
    nodes = tracker.nodes(level=level)
    index = list(zip(nodes.side, nodes.node, strict=True)) if two else nodes.node
    assert dict(zip(index, nodes.community, strict=True)) == labels
    assert nodes.confidence.tolist() == tracker.partition(level).confidence.tolist()
    for name, values in expected.items():
        got = dict(zip(index, nodes[name], strict=True))
        assert got == pytest.approx(values.to_dict(), abs=1e-4), name
    assert 0 < nodes.bridging.max() < 1

    if not ordered(tracker.settings):
        homes[:] = np.sort(homes, axis=1)
    links = homes.assign(weight=weight).groupby(["source", "target"]).weight.sum()
    got = tracker.links(level=level).set_index(["source", "target"]).weight
    assert got.to_dict() == pytest.approx(links.to_dict())


@each_kind
def test_nodes_and_links_sum_the_edges(kinds):
    """Nothing has faded in a first snapshot, and nothing ever does of lasting edges."""
    log = log_of(kinds)
    if kinds["lasting"]:
        tracker, edges = fed(snapshots(log), **kinds), standing(log)
    else:
        tracker, edges = fed([log], **kinds), log
    check_tables(tracker, edges)
    sums = edges.groupby(["source", "target"]).weight.sum()
    assert pairs_of(tracker) == pytest.approx(sums.to_dict())


def test_the_tables_of_each_level():
    tracker = fed(nested(20))
    assert len(tracker.levels()) > 1
    for level in range(len(tracker.levels())):
        check_tables(tracker, tracker.ties(), level)


def test_the_tables_of_another_method_count_snapshots():
    log = log_of({})[["time", "source", "target"]]
    check_tables(fed(snapshots(log), method="learned", k=3), log.assign(weight=1.0))


def test_old_traffic_counts_for_less_and_last_seen_is_the_latest_edge():
    rng, stream = np.random.default_rng(0), snapshots(log_of({}, 30)[["time", "source", "target"]])
    stream = [rows[rows.source > rng.integers(60)] for rows in stream]
    stream[3] = pd.concat([stream[3], pd.DataFrame({"time": [3], "source": 100, "target": 101})])
    tracker = fed(stream)
    tracker.update([(102, 103)])
    seen = pd.concat(stream).melt("time").groupby("value").time.max().to_dict()
    nodes = tracker.nodes().set_index("node")
    assert nodes.last_seen.to_dict() == seen | {102: 30, 103: 30}
    assert nodes.activity[100] < nodes.activity[102] == pytest.approx(1)


def test_the_strongest_ties_of_each_node():
    edges = log_of({}, 1)
    edges["weight"] = np.random.default_rng(0).permutation(len(edges)) + 1.0
    ends = edges.melt("weight", ["source", "target"])
    strongest = ends.groupby("value").weight.nlargest(2)
    assert sorted(fed([edges]).ties(top=2).weight) == sorted(set(strongest))


@pytest.mark.parametrize("table", ["nodes", "links", "ties"])
def test_every_library_gives_the_same_table_even_an_empty_one(table):
    for tracker in (Tracker(), fed([cliques("abcdef", "uvwxyz")] * 3)):
        make = getattr(tracker, table)
        columns = make().to_dict("list")
        assert make(library="polars").to_dict(as_series=False) == columns
        assert make(library="pyarrow").to_pydict() == columns
    with pytest.raises(ShoalError, match="library must be"):
        make(library="excel")


def test_spells_are_the_runs_of_equal_labels():
    """One node changes sides, and another is forgotten and comes back."""
    rows = []
    for time in range(60):
        left, right = {*range(8)}, {*range(8, 16)}
        if time >= 10:
            left, right = left - {0}, right | {0}
        if 20 <= time < 40:
            right.remove(15)
        rows += [(10 * time, *pair) for pair in cliques(left, right)]
    log = pd.DataFrame(rows, columns=["time", "source", "target"])
    run = shoal.track(log, 10, emit="all", forget_after=5)
    labels = run.to_frame().pivot(index="time", columns="node", values="community").fillna(-1)
    expected = []
    for node, column in labels.items():
        starts = column[column != column.shift()]
        stays = zip(starts, starts.index, [*starts.index[1:], np.inf], strict=True)
        expected += [(node, *stay) for stay in stays if stay[0] >= 0]
    spells = run.spells().fillna(np.inf)
    assert sorted(spells.itertuples(index=False, name=None)) == sorted(expected)
    assert (spells.node == 0).sum() >= 2 and (spells.node == 15).sum() >= 2
