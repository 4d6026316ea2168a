"""Simulated streams with habits, against their teams, divisions and rings."""

from itertools import islice, product

import numpy as np

from benchmarks import peers
from benchmarks.accuracy.planted import spelt
from benchmarks.accuracy.references import References
from benchmarks.harness import table
from benchmarks.organisation import RESOLUTIONS_PER_TEAM, least_error, summed, tracker_for
from shoal import Event
from shoal.algorithms.scores import classification_error
from shoal.connectors.habits import Habits, HabitStream, Ring

# The scored snapshots are Fridays.
STEPS, SCORED = 61, (32, 46, 60)
SHARED = {"nodes": 2000, "rings": 0.15}
STREAMS = {
    "Every habit": {},
    "Many movers": {"drift": 0.005},
    "Many visitors": {"visitors": 0.2},
    "Busy hubs": {"hubs": 0.3},
    "Weighted and directed": {"weighted": True, "directed": True},
    "Two modes": {"bipartite": True},
    "Lasting": {"lasting": True, "degree": 12},
}
DECAYS, POWERS = (0.8, 0.9, 0.95, 1.0), (1, 0.5)
# A birth finds a ring if their members overlap by this share of their union.
OVERLAP = 0.6


def leiden(name: str, seed: int, references: References) -> list[str]:
    """Its mean error on the teams: on the plain sum, and with the best of its settings."""

    def work() -> list[str]:
        stream, snapshots, errors = HabitStream(habits, seed), [], []
        resolutions = (1, *(habits.teams * share for share in RESOLUTIONS_PER_TEAM))
        settings = list(product(DECAYS, POWERS, resolutions))
        for t, edges in enumerate(islice(stream, STEPS)):
            snapshots.append(edges)
            if t in SCORED:
                sums = {decay: summed(snapshots, habits, decay) for decay in DECAYS}
                found = (peers.leiden(sums[d].power(p), r)() for d, p, r in settings)
                teams = stream.levels[0]
                errors.append([classification_error(x[: len(teams)], teams) for x in found])
        means = np.mean(errors, axis=0)
        return [f"{means[settings.index((1, 1, 1))]:.3f}", f"{means.min():.3f}"]

    habits = Habits(**SHARED, **STREAMS[name])
    return references.get(f"Habits({spelt(SHARED | STREAMS[name])}), seed={seed}", work)


def finds(event: Event, ring: Ring) -> bool:
    found, wanted = set(event.members), {*ring.members.tolist(), *ring.targets.tolist()}
    return event.kind == "birth" and len(found & wanted) >= OVERLAP * len(found | wanted)


def tracked(name: str, seed: int) -> list[str]:
    stream = HabitStream(Habits(**SHARED, **STREAMS[name]), seed)
    tracker, errors, found = tracker_for(stream.habits), [], {}
    for t, edges in enumerate(islice(stream, STEPS)):
        events = tracker.update(edges).events
        for ring in (ring for ring in stream.rings if ring.stop <= STEPS):
            key = ring.start, ring.members[0]
            found[key] = found.get(key) or any(finds(event, ring) for event in events)
        if t in SCORED:
            errors.append([least_error(tracker, truth) for truth in stream.levels])
    teams, divisions = np.mean(errors, axis=0)
    return [f"{divisions:.3f}", f"{sum(found.values())} of {len(found)}", f"**{teams:.3f}**"]


def streams(seed: int, references: References) -> str:
    rows = []
    for name, settings in STREAMS.items():
        peer, (*others, teams) = leiden(name, seed, references), tracked(name, seed)
        rows.append((name, teams, *peer, *others, f"`{spelt(settings)}`" if settings else ""))
    return table("Stream;Teams;Default Leiden;Tuned Leiden;Divisions;Rings found;`Habits`", rows)
