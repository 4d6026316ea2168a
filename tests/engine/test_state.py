import gc
import os
import subprocess
import sys
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest

from shoal import ShoalError, Tracker
from shoal.algorithms.records import row_of
from shoal.state.edges import as_edges
from shoal.state.nodes import Nodes
from shoal.state.pairs import Pairs
from shoal.state.pieces import Piece
from tests.engine.streams import error, planted, tracked


@pytest.mark.parametrize("seed", range(3))
def test_pair_counts_equal_dense_counts_through_drops_and_compactions(seed):
    rng, n = np.random.default_rng(seed), 40
    pairs, before = Pairs(), np.zeros((n, n), bool)
    pairs.reserve(n)
    onsets, persistences = np.zeros((2, n, n))
    for t in range(80):
        ends = rng.integers(n, size=(2, rng.integers(200)), dtype=np.int32)
        now = np.zeros((n, n), bool)
        now[ends[0], ends[1]] = now[ends[1], ends[0]] = True
        np.fill_diagonal(now, False)
        step = pairs.advance(*ends, t == 0, np.zeros(n, int), t)
        kinds = [(now & ~before), (now & before), (~now & before)]
        assert np.bincount(step.kinds, minlength=3).tolist() == [k.sum() // 2 for k in kinds]
        onsets, persistences, before = onsets + kinds[0], persistences + kinds[1], now
        gone = np.flatnonzero(~now.any(axis=1))[:2].astype(np.int32)
        pairs.drop(gone)
        for counts in (onsets, persistences):
            counts[gone] = counts[:, gone] = 0
        if t % 20 == 19:
            assert pairs.compact(pairs.count) == 0
        assert pairs.count == np.count_nonzero(onsets) // 2
        for node in range(n):
            others, row = row_of(pairs.records, pairs.rows, node)
            assert sorted(others) == np.flatnonzero(onsets[node]).tolist()
            assert (pairs.records["onsets"][row] == onsets[node, others]).all()
            assert (pairs.records["persistences"][row] == persistences[node, others]).all()
    pairs.advance(*np.empty((2, 0), np.int32), False, np.zeros(n, int), 80)
    pairs.compact(50)
    assert sorted(pairs.used()["onsets"]) == sorted(np.triu(onsets).ravel())[-50:]


@pytest.mark.parametrize("name", [int, "user-number-{}".format, lambda i: i << 40])
def test_nodes_equal_a_dictionary(name):
    rng, nodes, known = np.random.default_rng(0), Nodes(), {}
    for t in range(200):
        pairs = [(name(a), name(b)) for a, b in rng.integers(-300, 300, size=(30, 2)).tolist()]
        piece = Piece(edges := as_edges(pairs)._replace(weight=np.zeros(30)), nodes.index)
        new, source, target = nodes.admit(piece.strangers(), t), *map(nodes.find, edges[:2])
        assert list(zip(nodes.ids(source), nodes.ids(target), strict=True)) == pairs
        assert set(nodes.ids(new)) == {node for pair in pairs for node in pair} - set(known)
        nodes.last_seen[source] = nodes.last_seen[target] = t
        known |= {node: t for pair in pairs for node in pair}
        nodes.drop(nodes.silent_since(t - 5))
        known = {node: seen for node, seen in known.items() if seen > t - 5}
        assert set(nodes.ids(nodes.occupied())) == set(known)
    assert nodes.extent < 400


def test_only_an_integers_own_text_is_the_same_node():
    low, high = -(2**63), 2**63 - 1
    tracker = tracked([np.array([[123, 0], [low, high]])])
    same = [("123", "0"), (str(low), str(high))]
    others = [("0123", "-0"), ("+123", "123 "), (str(high + 1), str(low - 1)), ("-", "00")]
    assert len(tracker.update(same).changed) == 0
    tracker.update(others)
    assert tracker.stats()["nodes"] == 12


@pytest.mark.parametrize("forget_after", [None, 4])
def test_skipped_snapshots_are_empty_ones(forget_after):
    skipping, explicit = Tracker(forget_after=forget_after), Tracker(forget_after=forget_after)
    t = 0
    for step, (edges, _) in enumerate(planted(40, nodes=200, degree=6, drift=0.02)):
        for _ in range(gap := (step % 7 == 6) * (step // 7)):
            explicit.update([])
        t += gap
        explicit.update(edges)
        skipping.update(edges, t=t + step)
        assert skipping.partition().to_sets() == explicit.partition().to_sets()


def test_a_gap_of_a_billion_snapshots_keeps_the_labels():
    stream = [edges for edges, _ in planted(21, nodes=200, degree=8)]
    tracker = tracked(stream[:20])
    assert len(tracker.update(stream[20], t=10**9).changed) == 0


@pytest.mark.parametrize(("edges", "t"), [([(1, 9)], 5), ([(1, 9)], 6.5), ([(9, None)], 7)])
def test_a_refused_update_changes_nothing(edges, t):
    tracker = Tracker()
    tracker.update([(1, 2)], t=5)
    with pytest.raises(ShoalError):
        tracker.update(edges, t=t)
    assert (tracker.t, tracker.partition().to_dict()) == (5, {1: 0, 2: 0})


def test_nodes_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr("shoal.state.nodes.MOST_NODES", 3)
    tracker = tracked([[(1, 2), (2, 3)]])
    with pytest.raises(ShoalError, match="may have 3 nodes"):
        tracker.update([(3, 4)])
    assert (tracker.t, tracker.stats()["nodes"]) == (0, 3)


@pytest.mark.parametrize("settings", [{"forget_after": 5}, {"memory": 1_000_000}])
@pytest.mark.slow
def test_ever_new_ids_reach_a_flat_memory_line(settings):
    stream = list(planted(240, nodes=500, degree=8, churn=0.08))
    tracked([edges for edges, _ in stream[:20]], **settings)  # Loads the kernels.
    tracker, held, forgotten = Tracker(**settings), [], 0
    tracemalloc.start()
    for edges, _ in stream:
        forgotten += len(tracker.update(edges).forgotten)
        held.append(tracemalloc.get_traced_memory()[0])
        assert tracker.stats()["memory_bytes"] <= settings.get("memory", 2_000_000)
    tracemalloc.stop()
    assert max(held[180:]) <= 1.1 * max(held[60:120])
    assert forgotten > 8000
    assert ("memory" in settings) == (tracker.stats()["evicted_nodes"] > 0)
    assert error(tracker, stream[-1][1]) < 0.05


def test_a_dropped_tracker_is_freed_without_the_collector():
    tracker = tracked(edges for edges, _ in planted(20, nodes=100))
    records = weakref.ref(tracker.method.engine.shards.shard.arena.records)
    gc.disable()
    del tracker
    freed = records() is None
    gc.enable()
    assert freed


DIGEST = """
import hashlib, sys
import numpy as np
from shoal import Tracker
from tests.engine.streams import planted

rng, digest, tracker = np.random.default_rng(int(sys.argv[1])), hashlib.sha256(), Tracker()
for edges, _ in planted(9, nodes=45_000, k=5, degree=8, drift=0.01):
    tracker.update(rng.permuted(rng.permutation(edges), axis=1))
    found = tracker.partition()
    digest.update(found.nodes.tobytes() + found.labels.tobytes() + found.confidence.tobytes())
print(tracker.stats()["communities"], digest.hexdigest())
"""


def test_labels_do_not_depend_on_edge_order_hash_seed_or_threads():
    def digest(number):
        settings = dict.fromkeys(["NUMBA_NUM_THREADS", "PYTHONHASHSEED", "OMP_NUM_THREADS"], number)
        command = [sys.executable, "-c", DIGEST, number]
        folder = Path(__file__).parents[2]
        return subprocess.check_output(command, env=os.environ | settings, cwd=folder, text=True)

    one = digest("1")
    assert one.startswith("5 ")
    assert one == digest("2")
