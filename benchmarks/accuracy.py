"""Write docs/accuracy.md: `python -m benchmarks.accuracy [--seed N]`."""

import argparse
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.harness import DATA
from benchmarks.recordings import MOMENTS, RECORDINGS, follow
from shoal import Tracker
from shoal.algorithms.scores import ari, classification_error
from shoal.algorithms.simulation import Model, Simulation

STEPS, SCORED = 60, range(32, 60, 9)
DECAYS, RESOLUTIONS = (0.6, 0.8, 0.9, 1.0), (0.5, 1, 2, 4)
STREAMS = {
    "Sparse": {"nodes": 2000, "k": 4, "degree": 0.8, "mixing": 0.38},
    "Durations only": {"nodes": 2000, "k": 2, "degree": 2, "mixing": 0.5, "p11": 0.8},
    "Drift": {"nodes": 4000, "k": 4, "degree": 4, "mixing": 0.38, "p11": 0.7, "drift": 0.02},
    "Hubs": {"nodes": 4000, "k": 8, "degree": 5, "mixing": 0.33, "drift": 0.01, "degree_tail": 2.5},
    "Many": {"nodes": 10_000, "k": 50, "degree": 4, "mixing": 0.45, "drift": 0.01},
}
LFR = {
    "nodes": 50_000,
    "k": 2000,
    "degree": 3,
    "drift": 0.005,
    "degree_tail": 2.5,
    "size_skew": 0.4,
}
LFR_RESOLUTIONS = (1, 10, 100, 400)
BANDS = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 1.001)

Stream = list[tuple[np.ndarray, np.ndarray]]


def simulate(settings: dict, seed: int) -> tuple[Simulation, Stream]:
    source = Simulation(Model.planted(**settings), seed)
    return source, [(edges, source.labels.copy()) for edges in islice(source, STEPS)]


def right(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Whether each node belongs to the true group that is commonest in its community."""
    table = np.zeros((found.max() + 2, truth.max() + 1), int)
    np.add.at(table, (found, truth), 1)
    return (table.argmax(axis=1)[found] == truth) & (found >= 0)


def tracked(stream: Stream) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every node's label and confidence, after each snapshot."""
    tracker = Tracker()
    for edges, truth in stream:
        tracker.update(edges)
        found = tracker.partition()
        labels, confidence = np.full(len(truth), -1), np.zeros(len(truth))
        labels[found.nodes], confidence[found.nodes] = found.labels, found.confidence
        yield labels, confidence


def scored(each_snapshot: Iterable) -> list:
    return [item for t, item in enumerate(each_snapshot) if t in SCORED]


def mean_error(labels: Iterable[np.ndarray], stream: Stream) -> float:
    pairs = zip(labels, scored(stream), strict=True)
    return float(np.mean([classification_error(found, truth) for found, (_, truth) in pairs]))


def tuned_leiden(stream: Stream, resolutions: Iterable[float]) -> str:
    snapshots, n = [edges for edges, _ in stream], len(stream[0][1])
    sums = {decay: scored(peers.decayed(snapshots, n, decay)) for decay in DECAYS}
    error, decay, resolution = min(
        (mean_error((peers.leiden(graph, r)() for graph in sums[d]), stream), d, r)
        for d, r in product(DECAYS, resolutions)
    )
    return f"{error:.3f} ({decay:g}, {resolution:g})"


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [header.split(";"), ["---"] * len(header.split(";")), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def reliability(confidence: np.ndarray, correct: np.ndarray) -> str:
    rows = []
    for low, high in zip(BANDS, BANDS[1:], strict=False):
        if (band := (low <= confidence) & (confidence < high)).any():
            means = (f"{values[band].mean():.3f}" for values in (confidence, correct))
            rows.append((f"{low:g} to {min(high, 1):g}", f"{band.sum():,}", *means))
    return table("Confidence;Labels;Claimed;Right", rows)


def planted(seed: int) -> tuple[str, str]:
    rows, claimed, correct = [], [], []
    for name, settings in (*STREAMS.items(), ("LFR-like", LFR)):
        source, stream = simulate(settings, seed)
        results, lfr = scored(tracked(stream)), settings is LFR
        for (labels, confidence), (_, truth) in zip(results, scored(stream), strict=True):
            claimed.append(confidence)
            correct.append(right(labels, truth))
        own = mean_error((labels for labels, _ in results), stream)
        oracle = peers.oracle(source.model, source.factors, stream)
        best = "" if lfr else f"{mean_error(scored(oracle), stream):.3f}"
        leiden = tuned_leiden(stream, LFR_RESOLUTIONS if lfr else RESOLUTIONS)
        count = f"{len(set(results[-1][0]) - {-1})} of {settings['k']}"
        given = ", ".join(f"{key}={value}" for key, value in settings.items())
        rows.append((name, f"**{own:.3f}**", leiden, best, count, f"`{given}`"))
    header = (
        "Stream;`Tracker()`;Tuned Leiden (decay, resolution);Oracle;Communities;`Model.planted`"
    )
    return table(header, rows), reliability(np.concatenate(claimed), np.concatenate(correct))


def recorded() -> str:
    rows = []
    for name, window in product(RECORDINGS, (20, 300)):
        moments = list(follow(DATA, name, window))
        scores = [ari(found, true) for true, found, _ in moments]
        claimed = np.mean([confidence.mean() for _, _, confidence in moments])
        correct = np.mean([right(found, true).mean() for true, found, _ in moments])
        figures = (f"{x:.3f}" for x in (np.mean(scores), scores[-1], claimed, correct))
        rows.append((name, f"{window} s", *figures))
    return table("Recording;Window;Mean ARI;Last ARI;Mean confidence;Right", rows)


def page(seed: int) -> str:
    errors, calibration = planted(seed)
    return f"""# Accuracy

`python -m benchmarks.accuracy --seed {seed}` writes this page. No figure depends on the machine.

## Planted communities

The share of nodes mislabelled under the best matching, averaged over snapshots
{", ".join(map(str, SCORED))} of {STEPS}. The tracker has no settings. igraph's Leiden, with its two
iterations, runs on a decayed sum of the snapshots, with the best of
{len(DECAYS) * len(RESOLUTIONS)} pairs of decay and resolution, chosen with the true labels in hand.
The oracle is told the parameters and every other node's true label, so no online method can
beat it on average; it needs an n × K array, and is left out where K is in the thousands.

{errors}

## Confidence

Every label behind the table above, by its confidence. A label is right if the node belongs to the
true group that is commonest in its community, so a community that joins two groups is half wrong.

{calibration}

## Recorded contacts

SocioPatterns recordings, against the classes or departments that their collectors noted (Fournet
and Barrat 2014; Mastrandrea, Fournet and Barrat 2015; Stehlé et al. 2011; Génois et al. 2015).
Means are over {MOMENTS} evenly spaced snapshots, teachers aside. The files are not ours to ship:
set `SHOAL_DATA` to a folder that has them under `temporal/`.

{recorded()}

Confidence is about the groups that the contacts show, and overstates agreement with a roll: two
classes that mix can be one community. The handling of bursty contacts was developed on these
four recordings, so they are no independent test of it.
"""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    text = page(parser.parse_args().seed)
    (Path(__file__).parents[1] / "docs" / "accuracy.md").write_text(text, encoding="utf-8")
