"""Public streams and recordings, against the groups that their collectors noted."""

from collections import defaultdict
from itertools import product

import numpy as np

from benchmarks import peers, recordings
from benchmarks.accuracy.planted import right
from benchmarks.accuracy.references import References
from benchmarks.harness import DATA, table
from benchmarks.logs import HELD_OUT, STREAMS, Log
from benchmarks.organisation import of_members
from shoal import Partition, Tracker
from shoal.algorithms.scores import ari

SCORED = [name for name, entry in STREAMS.items() if entry.groups]
# Half-lives are shares of a log's rows.
HALF_LIVES, POWERS, RESOLUTIONS = (np.inf, 0.2, 0.05, 0.012, 0.003), (1, 0.5), (0.5, 1, 2, 4, 8)
ITERATIONS = 4


def leiden(name: str, references: References) -> list[str]:
    """Its mean ARI on the plain sum of all rows so far, and with the best of its settings."""

    def work() -> list[str]:
        log, scores = Log(name), defaultdict(list)
        weightings = (True,) if log.edges.weight is None else (True, False)
        for step, (nodes, groups) in log.truths().items():
            for half_life, weighted in product(HALF_LIVES, weightings):
                graph = log.decayed(step, half_life, weighted)
                for power, resolution in product(POWERS, RESOLUTIONS):
                    labels = peers.leiden(graph.power(power), resolution, ITERATIONS)()
                    scores[half_life, weighted, power, resolution].append(
                        ari(labels[nodes], groups)
                    )
        default, tuned = np.mean(scores[np.inf, True, 1, 1]), max(map(np.mean, scores.values()))
        return [f"{default:.2f}", f"{tuned:.2f}"]

    return references.get(f"{name}, window={STREAMS[name].window}", work)


def tracked(name: str, seed: int) -> list[str]:
    """The mean ARI of the main level, and of the level that fits best at each moment."""
    log, scores = Log(name), []
    tracker, truths = Tracker(seed=seed, **log.options), log.truths()

    def score(found: Partition, nodes: np.ndarray, groups: np.ndarray) -> float:
        return ari(of_members(found, log.n)[nodes], groups)

    for step, window in enumerate(log.windows[: max(truths) + 1] - log.windows[0]):
        tracker.update(log.snapshot(step), t=int(window))
        if truth := truths.get(step):
            best = max(score(level, *truth) for level in tracker.levels())
            scores.append((score(tracker.partition(), *truth), best))
    main, best = np.mean(scores, axis=0)
    return [f"**{main:.2f}**", f"{best:.2f}"]


def streams(seed: int, references: References, held_out: bool) -> str:
    rows = []
    for name in SCORED:
        entry, unseen = STREAMS[name], name in HELD_OUT
        peer = leiden(name, references)
        own = tracked(name, seed) if held_out or not unseen else ["Not run", ""]
        title = f"{name}, `{entry.kind}`" if entry.kind else name
        use = "Held out" if unseen else "Development"
        rows.append((title, entry.groups, *own, *peer, use, entry.credit))
    return table("Stream;Groups;Main level;Best level;Default Leiden;Tuned Leiden;Use;Source", rows)


def contacts() -> str:
    rows = []
    for name, window in product(recordings.RECORDINGS, (20, 300)):
        moments = list(recordings.follow(DATA, name, window))
        scores = [ari(found, true) for true, found, _ in moments]
        claimed = np.mean([confidence.mean() for _, _, confidence in moments])
        correct = np.mean([right(found, true).mean() for true, found, _ in moments])
        figures = (f"{x:.3f}" for x in (np.mean(scores), scores[-1], claimed, correct))
        rows.append((name, f"{window} s", *figures))
    return table("Recording;Window;Mean ARI;Last ARI;Mean confidence;Right", rows)
