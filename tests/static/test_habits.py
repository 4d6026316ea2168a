"""Each habit of the simulated organisation, measured in its stream."""

from itertools import islice, product

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from shoal import ShoalError
from shoal.cli.main import cli
from shoal.connectors.habits import RING_LIFE, Habits, HabitStream
from shoal.connectors.simulator import SimulatorSource, choose_model
from shoal.stream.durations import SECOND

N = 2000
PLAIN = {"ties": 0, "bursts": 0, "weekend": 1, "hubs": 0, "visitors": 0, "drift": 0, "rings": 0}


def frame(stream, steps):
    def rows(t, edges):
        extra = {"weight": edges.weight, "removed": edges.removed}
        columns = {"time": t, "source": edges.source, "target": edges.target}
        return pd.DataFrame(columns | {k: v for k, v in extra.items() if v is not None})

    return pd.concat([rows(*step) for step in enumerate(islice(stream, steps))], ignore_index=True)


def only(steps=14, **settings):
    """A stream with no habit but these, and its rows."""
    stream = HabitStream(Habits(N, **PLAIN | settings), seed=1)
    return stream, frame(stream, steps)


@pytest.mark.parametrize("kind", [{}, {"bipartite": True}, {"lasting": True, "degree": 2}])
def test_degree_and_mixing_at_each_level(kind):
    stream, rows = only(1 if "lasting" in kind else 14, **kind)
    assert 2 * len(rows) / N / rows.time.nunique() == pytest.approx(stream.habits.degree, rel=0.15)
    levels = zip(stream.levels, stream.target_levels, strict=True)
    team, division = (np.mean(a[rows.source] == b[rows.target]) for a, b in levels)
    assert (team, division) == pytest.approx((0.81, 0.92), abs=0.03)
    assert len(set(zip(*stream.levels, strict=True))) == N // 20


def test_ties_repeat_pairs():
    loose, strong = (only(ties=ties)[1].value_counts(["source", "target"]) for ties in (0, 0.9))
    assert len(strong) < 0.55 * len(loose)


def test_bursts_make_activity_vary():
    def dispersion(rows):
        counts = pd.crosstab(rows.source, rows.time)
        return counts.var(axis=1).sum() / counts.mean(axis=1).sum()

    assert dispersion(only()[1]) == pytest.approx(1, abs=0.1)
    assert dispersion(only(bursts=0.8)[1]) > 2.5


def test_weekends_are_quiet():
    counts = only(weekend=0.1)[1].groupby("time").size()
    assert (counts / counts[0]).tolist() == pytest.approx(([1] * 5 + [0.1] * 2) * 2, abs=0.07)


def test_directed_hubs_send_or_receive_and_serve_all_teams():
    stream, rows = only(hubs=0.1, directed=True)
    sent, received = rows[rows.source >= N], rows[rows.target >= N]
    assert (len(sent) + len(received)) / len(rows) == pytest.approx(0.1, abs=0.015)
    assert len(sent) and not set(sent.source) & set(received.target)
    assert len(set(stream.levels[0][received.source])) == N // 20


def test_visitors_come_once():
    rows = only(visitors=0.05)[1]
    days = rows[rows.source >= N].groupby("source").time.nunique()
    assert days.max() == 1 and len(days) == pytest.approx(14 * 0.05 * N, rel=0.1)


@pytest.mark.parametrize("lasting", [False, True])
def test_movers_leave_their_old_ties(lasting):
    stream, _ = only(1, drift=0.05, mixing=0, ties=1, lasting=lasting)
    before, edges, after = stream.levels[0], next(stream), stream.levels[0]
    assert set(stream.movers) == set(np.flatnonzero(before != after))
    assert len(stream.movers) == pytest.approx(0.05 * N, rel=0.3)
    added = ~edges.removed if lasting else slice(None)
    assert (after[edges.source] == after[edges.target])[added].all()


def test_rings_are_dense_while_they_last():
    stream, met, rings = HabitStream(Habits(N, **PLAIN | {"degree": 0, "rings": 0.5})), 0, 0
    for t, edges in enumerate(islice(stream, 60)):
        assert all(ring.start <= t < ring.start + RING_LIFE for ring in stream.rings)
        inside = [np.isin([edges.source, edges.target], r.members).all(0) for r in stream.rings]
        assert np.any(inside, axis=0).sum() == len(edges.source)
        met, rings = met + len(edges.source), rings + len(stream.rings)
    assert met / rings / 28 == pytest.approx(0.5, abs=0.05)


def test_weights_are_larger_inside():
    stream, rows = only(weighted=True)
    team = stream.levels[0]
    medians = rows.weight.groupby(team[rows.source] == team[rows.target]).median()
    assert medians[True] / medians[False] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(("directed", "bipartite"), list(product((False, True), repeat=2)))
def test_lasting_changes_are_consistent_and_keep_the_size(directed, bipartite):
    habits = Habits(500, turnover=0.2, drift=0.01, rings=0.3, lasting=True, weighted=True)
    habits = Habits(**vars(habits) | {"directed": directed, "bipartite": bipartite})
    live, sizes = set(), []
    for edges in islice(HabitStream(habits), 40):
        for u, v, removed in zip(edges.source, edges.target, edges.removed, strict=True):
            pair = (u, v) if directed or bipartite else frozenset((u, v))
            assert (pair in live) == removed
            live ^= {pair}
        sizes.append(len(live))
    assert edges.removed.sum() > 100 and sizes[-1] == pytest.approx(sizes[0], rel=0.25)


def test_a_seed_fixes_the_stream():
    a, b, c = (frame(HabitStream(Habits(100, weighted=True), seed), 9) for seed in (1, 1, 2))
    assert a.equals(b) and not a.equals(c)


@pytest.mark.parametrize("settings", [{"nodes": 2}, {"nodes": 9, "k": 9}, {"degree": 0}])
@pytest.mark.parametrize("lasting", [False, True])
def test_tiny_streams_have_no_self_loops(settings, lasting):
    rows = frame(HabitStream(Habits(drift=0.5, rings=1, lasting=lasting, **settings)), 15)
    assert len(rows) and (rows.source != rows.target).all()


@pytest.mark.parametrize(
    "settings",
    [{"ties": 2}, {"divisions": 51}, {"bursts": np.nan}, {"degree": 1e9}, {"k": 0}, {"p11": 0.5}],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ShoalError, match=next(iter(settings))):
        choose_model(habits=True, **settings)


@pytest.mark.parametrize("truth_of", ["teams", "divisions", "rings"])
def test_the_command_writes_the_stream_and_its_truth(truth_of, tmp_path):
    out, truth = tmp_path / "edges.csv", tmp_path / "truth.csv"
    line = "simulate -n 200 --snapshots 20 --drift 0.02 --rings 0.3 --weighted --lasting --seed 2"
    files = ["--out", str(out), "--truth", str(truth), "--truth-of", truth_of]
    assert CliRunner().invoke(cli, line.split() + files, catch_exceptions=False).exit_code == 0
    stream = HabitStream(Habits(200, drift=0.02, rings=0.3, weighted=True, lasting=True), 2)
    wanted, written = frame(stream, 20), pd.read_csv(out)
    assert written.assign(removed=written.pop("op") == "remove").equals(wanted)
    last = pd.read_csv(truth).groupby("node").community.last()
    if truth_of == "rings":
        assert set(last.index[last >= 0]) == {m for ring in stream.rings for m in ring.members}
        assert (last < 0).any() and stream.rings
    else:
        assert np.array_equal(last, stream.levels[truth_of == "divisions"])


def test_the_source_passes_on_weights_and_removals():
    habits = choose_model(nodes=200, weighted=True, lasting=True, turnover=0.2)
    source = SimulatorSource(habits, SECOND, snapshots=2, live=False)
    source.open(None)
    batch, edges = [source.poll() for _ in range(2)][1][0], list(islice(HabitStream(habits), 2))[1]
    assert np.array_equal(batch.weight, edges.weight) and batch.removed.any()
    assert np.array_equal(batch.removed, edges.removed)
