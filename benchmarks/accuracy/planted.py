"""Streams from the block model, against the oracle; and how honest confidence is on them."""

from collections.abc import Iterable, Iterator
from itertools import islice, product

import numpy as np

from benchmarks import peers
from benchmarks.accuracy.references import References
from benchmarks.harness import table
from shoal import Tracker
from shoal.algorithms.scores import classification_error
from shoal.algorithms.simulation import Model, Simulation

STEPS, SCORED = 60, range(32, 60, 9)
DECAYS, RESOLUTIONS = (0.6, 0.8, 0.9, 1.0), (0.5, 1, 2, 4)
STREAMS = {
    "Sparse": {"nodes": 2000, "k": 4, "degree": 0.8, "mixing": 0.38},
    "Durations only": {"nodes": 2000, "k": 2, "degree": 2, "mixing": 0.5, "p11": 0.8},
    "Drift": {"nodes": 4000, "k": 4, "degree": 4, "mixing": 0.38, "p11": 0.7, "drift": 0.02},
    "Hubs": {"nodes": 4000, "k": 8, "degree": 5, "mixing": 0.33, "drift": 0.01, "degree_tail": 2.5},
    "Many": {"nodes": 10_000, "k": 50, "degree": 4, "mixing": 0.45, "drift": 0.01},
    "LFR-like": {
        "nodes": 50_000,
        "k": 2000,
        "degree": 3,
        "drift": 0.005,
        "degree_tail": 2.5,
        "size_skew": 0.4,
    },
}
# With this many communities or more, Leiden needs higher resolutions and the oracle too much room.
MANY, HIGH_RESOLUTIONS = 1000, (1, 10, 100, 400)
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


def spelt(settings: dict) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def leiden_and_oracle(name: str, seed: int, references: References) -> list[str]:
    def work() -> list[str]:
        source, stream = simulate(STREAMS[name], seed)
        snapshots, n, many = (
            [edges for edges, _ in stream],
            source.model.nodes,
            source.model.k >= MANY,
        )
        sums = {d: [peers.decayed(snapshots[: t + 1], n, d) for t in SCORED] for d in DECAYS}
        error, decay, resolution = min(
            (mean_error((peers.leiden(graph, r)() for graph in sums[d]), stream), d, r)
            for d, r in product(DECAYS, HIGH_RESOLUTIONS if many else RESOLUTIONS)
        )
        oracle = peers.oracle(source.model, source.factors, stream)
        best = "" if many else f"{mean_error(scored(oracle), stream):.3f}"
        return [f"{error:.3f} ({decay:g}, {resolution:g})", best]

    return references.get(f"Model.planted({spelt(STREAMS[name])}), seed={seed}", work)


def reliability(confidence: np.ndarray, correct: np.ndarray) -> str:
    rows = []
    for low, high in zip(BANDS, BANDS[1:], strict=False):
        if (band := (low <= confidence) & (confidence < high)).any():
            means = (f"{values[band].mean():.3f}" for values in (confidence, correct))
            rows.append((f"{low:g} to {min(high, 1):g}", f"{band.sum():,}", *means))
    return table("Confidence;Labels;Claimed;Right", rows)


def streams(seed: int, references: References) -> tuple[str, str]:
    """The table of errors, and that of confidence."""
    rows, claimed, correct = [], [], []
    for name, settings in STREAMS.items():
        others, (_, stream) = leiden_and_oracle(name, seed, references), simulate(settings, seed)
        results = scored(tracked(stream))
        for (labels, confidence), (_, truth) in zip(results, scored(stream), strict=True):
            claimed.append(confidence)
            correct.append(right(labels, truth))
        own = mean_error((labels for labels, _ in results), stream)
        count = f"{len(set(results[-1][0]) - {-1})} of {settings['k']}"
        rows.append((name, f"**{own:.3f}**", *others, count, f"`{spelt(settings)}`"))
    header = (
        "Stream;`Tracker()`;Tuned Leiden (decay, resolution);Oracle;Communities;`Model.planted`"
    )
    return table(header, rows), reliability(np.concatenate(claimed), np.concatenate(correct))
