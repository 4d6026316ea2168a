"""What the default method does with each snapshot."""

import math
from typing import Any

import numpy as np

from shoal.algorithms.graph import distinct, from_edges
from shoal.algorithms.threads import spread
from shoal.auto import rows
from shoal.auto.attention import BURSTING, DOUBTED, UNIT, glance
from shoal.auto.constants import C
from shoal.auto.engine import Engine
from shoal.auto.nursery import seek_births, thinned
from shoal.auto.snapshot import Snapshot, by_node
from shoal.auto.ties import PAIR_BYTES
from shoal.auto.upkeep import Upkeep
from shoal.state.budget import REFILL
from shoal.state.method import Contacts, Context, Method, Ties
from shoal.state.nodes import NO_SLOTS


class Auto(Method):
    """Learns the communities, their levels, their drift and every parameter, with no settings."""

    FIELDS = "engine upkeep elapsed bursting idle"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.engine = Engine(context)
        self.upkeep = Upkeep(self.engine)
        self.elapsed, self.idle = 0.0, 0
        """The rounds since the last upkeep, and the empty snapshots since the last edge."""
        self.bursting = NO_SLOTS

    def take(self, contacts: Contacts) -> tuple[int, int]:
        engine, ties, labels = self.engine, self.engine.ties, self.engine.labels
        snapshot = by_node(contacts, engine.arcs, ties.lasting, self._nodes.extent)
        self.idle += contacts.skipped + (not len(snapshot.nodes))
        if not len(snapshot.nodes):
            return 0, 0
        self._nodes.last_seen[snapshot.nodes] = contacts.t
        kinds, novelty = ties.absorb(
            snapshot, self.idle == 0, C.rest * engine.calibration.dispersion
        )
        if self._init != "auto" and not len(labels.communities):
            self._initialise()
        flags, news, tallies = self._glance(snapshot, kinds, novelty)
        self._keep_time(float(news.sum(dtype=float)), tallies)
        communities = labels.communities
        numbers = self._membership.labels.take(snapshot.nodes) + 1
        gained = np.bincount(numbers, news, len(communities) + 1)[1:]
        communities["news"] += gained
        communities["unsearched"] += gained
        due = self.elapsed >= C.tick or not self._membership.sizes.any()
        waiting = self._seek_births(snapshot.nodes[flags & BURSTING > 0], due)
        doubted = snapshot.nodes[flags & DOUBTED > 0]
        if len(waiting):  # Else they would follow each other into one's community.
            doubted = np.setdiff1d(doubted, waiting[self._membership.labels[waiting] >= 0])
        if np.count_nonzero(self._membership.sizes) > 1:
            engine.revisit(doubted)
            if len(strangers := self._unlabelled(doubted)) and len(strangers) < len(doubted):
                engine.revisit(strangers)
        else:
            self._place(self._unlabelled(doubted))
        if due:
            self._keep_up()
        ignored = int(tallies[rows.IGNORED].sum()) // 2
        return len(kinds) // 2 - ignored, ignored

    def resume(
        self, source: np.ndarray, target: np.ndarray, contacts: np.ndarray, ages: np.ndarray
    ) -> None:
        """Start from `Membership`'s labels, and ties with these contacts and ages in rounds."""
        ties, slots = self.engine.ties, self._nodes.extent
        if len(source):
            snapshot, dated = (
                by_node(
                    Contacts(0, True, 0, NO_SLOTS, source, target, each, None), False, False, slots
                )
                for each in (contacts, ages + 2)
            )
            ties.step = C.memory
            ties.absorb(snapshot, False, C.rest)
            ties.step, places = 0.0, ties.positions(snapshot.nodes)[1]
            ties.records["contacts"][places] = ties.records["traffic"][places]
            ties.records["last"][places] -= dated.weights - 2
            self.engine.labels.watches["joined"][snapshot.nodes] = C.memory / 2
            self.engine.estimates.remembered = float(contacts.max())
        confidence = self._membership.confidence.copy()
        self._take_labels()
        self._membership.confidence[:] = confidence

    def parameters(self) -> dict[str, Any]:
        engine = self.engine
        return engine.estimates.parameters(engine.drift.hazard, engine.ties.lasting)

    def reserve(self, capacity: int) -> None:
        self.engine.ties.reserve(capacity)
        self.engine.labels.reserve(capacity)

    def drop(self, slots: np.ndarray) -> None:
        self.engine.ties.drop(slots)
        self.engine.labels.drop(slots)
        self.bursting = self.bursting[~np.isin(self.bursting, slots)]

    def anchored(self, slots: np.ndarray) -> np.ndarray:
        return (self.engine.ties.rows["length"][slots] > 0) & self.engine.ties.lasting

    def pair_count(self) -> int:
        return self.engine.ties.entries // 2

    def pair_bytes(self, more: int = 0) -> int:
        return (self.pair_count() + more) * PAIR_BYTES

    def fit(self, allowed: int) -> int:
        if self.pair_bytes() <= allowed or self.engine.ties.lasting:
            return 0
        return self.engine.ties.evict(int(allowed // PAIR_BYTES * REFILL))

    def ties(self) -> Ties:
        owners, places = self._once()
        ties = self.engine.ties
        return Ties(owners, ties.codes[places] >> 1, self._faded(places, "traffic"))

    def rates(self, ties: Ties) -> np.ndarray:
        snapshots = 1 if self.engine.ties.lasting else max(self.engine.estimates.remembered, 1)
        return self._faded(self._once()[1], "contacts") / snapshots

    def neighbours(self, slot: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        engine, here = self.engine, np.array([slot], np.int32)
        places = engine.ties.positions(here)[1]
        others, rows = np.unique(engine.ties.codes[places] >> 1, return_inverse=True)
        traffic = np.bincount(rows, self._faded(places, "traffic"), len(others))
        if np.count_nonzero(self._membership.sizes) < 2:
            return others, traffic, traffic
        entries = engine.own_ties(here).entries
        ratios = np.append(engine.rates["ratio"], 1)[self._membership.labels[entries["other"]]]
        nats = np.log(ratios * engine.calibration.lifts[entries["contacts"], entries["weight"]])
        return (
            others,
            np.bincount(others.searchsorted(entries["other"]), nats, len(others)),
            traffic,
        )

    def details(self, slot: int) -> dict[str, Any]:
        engine = self.engine
        mean = engine.ties.entries / max(engine.sizes.sum(), 1)
        return {
            "degree_factor": float(engine.ties.rows["length"][slot] / max(mean, 1)),
            "hub": bool(engine.labels.beliefs["hub"][slot] > 0.5),
        }

    def candidates(self, slot: int) -> list[tuple[int, float]]:
        belief = self.engine.labels.beliefs[slot]
        return [(int(belief["rival"]), float(belief["doubt"]))] if belief["rival"] >= 0 else []

    def _initialise(self) -> None:
        """Start from a given Partition, or from a static method on the first edges. Those labels
        are not searched until their communities have recent ties of their own."""
        membership, slots = self._membership, self.engine.ties.present()
        if self._init != "given":
            source, target, _ = self.ties()
            graph = from_edges(len(slots), slots.searchsorted(source), slots.searchsorted(target))
            membership.assign(
                slots,
                np.unique(self.initial_labels(graph), return_inverse=True)[1].astype(np.int32),
            )
        self._take_labels()

    def _take_labels(self) -> None:
        engine, labels, membership = self.engine, self.engine.labels, self._membership
        labels.restart(np.flatnonzero(membership.labels >= 0).astype(np.int32), engine.ties.clock)
        engine.refit()
        source, target, _ = self.ties()
        ends, count = membership.labels[np.concatenate([source, target])] + 1, len(membership.sizes)
        inside = np.bincount(ends, ends == np.roll(ends, len(source)), count + 1)[1:]
        labels.communities["inside"] = (inside + C.shrinkage) / (engine.volumes + C.shrinkage + 1)
        labels.communities["patience"] = C.recent * membership.sizes
        self.upkeep.unfitted = -C.recent * float(membership.sizes.sum())
        engine.refit()

    def _glance(
        self, snapshot: Snapshot, kinds: np.ndarray, novelty: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        engine, labels, ties = self.engine, self.engine.labels, self.engine.ties
        nodes, starts, entries, _ = snapshot
        flags, news = np.empty(len(nodes), np.uint8), np.empty(len(nodes), np.float32)
        census = 0.0 if ties.lasting else min(len(entries) / ties.entries, 1.0)
        chance = (
            engine.drift.hazard
            * max(ties.clock - ties.previous, C.tick)
            / max(len(engine.rates), 1)
        )
        state = (
            self._membership.labels,
            self._membership.confidence,
            labels.beliefs,
            labels.watches,
            ties.rows,
            engine.rates,
        )
        given = (
            entries,
            kinds,
            novelty,
            *state,
            float(ties.horizon),
            float(ties.clock),
            census,
            -math.log(chance),
        )

        noise = max(engine.calibration.noise - engine.support / 2, 0.0)
        breaking = engine.breaking

        def part(start: int, stop: int) -> np.ndarray:
            votes, tallies = np.zeros(len(engine.rates) + 1, np.float32), np.zeros((6, 2), int)
            own = nodes[start:stop], starts[start : stop + 1]
            glance(
                *own, *given, noise, breaking, votes, tallies, news[start:stop], flags[start:stop]
            )
            return tallies

        return flags, news, np.sum(spread(part, len(nodes), len(entries)), axis=0)

    def _keep_time(self, novelty: float, tallies: np.ndarray) -> None:
        """Let the snapshot take as many rounds as it has novelty for each active node."""
        engine, ties = self.engine, self.engine.ties
        if 2 * novelty > engine.volumes.sum():
            engine.refit()
        ties.step = min(novelty / engine.population, C.memory / 4)
        self.elapsed += ties.step
        between, inside = (tallies[-1] / UNIT).tolist()
        chance = float(np.sum(engine.rates["share"] ** 2)) if engine.count > 1 else 1.0
        bursts = min(engine.calibration.dispersion - 1, 1)
        engine.drift.note_mixing(ties.clock, between + inside, inside, chance, bursts)
        self.engine.estimates.count(
            tallies[:-1], self.idle + 1, ties.clock - ties.previous, ties.step
        )
        self.upkeep.earn(novelty)
        self.idle = 0

    def _unlabelled(self, slots: np.ndarray) -> np.ndarray:
        slots = slots[self._membership.labels.take(slots) < 0]
        return slots[self.engine.ties.rows["length"][slots] > 0]

    def _place(self, slots: np.ndarray) -> None:
        """Nodes whose partners say nothing join the largest community, as sure as its prior."""
        if len(slots):
            engine, sizes = self.engine, self._membership.sizes
            alone = np.count_nonzero(sizes) <= 1
            active = np.where(sizes > 0, engine.sizes + 1, 0)
            number = int(active.argmax()) if sizes.any() else 0
            first = not sizes.any()
            engine.labels.place(
                slots, number, 1 if alone else active.max() / active.sum(), engine.ties.clock
            )
            if first:
                engine.refit()

    def _seek_births(self, new: np.ndarray, due: bool) -> np.ndarray:
        """Suspects are searched with upkeep, or when many have come. Returns those who wait."""
        if not len(new) and not due:
            return NO_SLOTS
        slots = distinct(self.bursting, new)
        due |= len(slots) > len(self.bursting) * (1 + C.growth) + 4
        self.bursting, waiting = thinned(self.engine, slots), NO_SLOTS
        if len(self.bursting) > 2 and due and self._k is None and self._membership.sizes.any():
            self.bursting, waiting = seek_births(self.engine, self.bursting, self.upkeep.next_seed)
        return waiting

    def _keep_up(self) -> None:
        engine = self.engine
        if self._membership.sizes.sum() < self._nodes.count:
            self._place(self._unlabelled(engine.ties.present()))
        slots = engine.tick(self.elapsed)
        count, inside = engine.sizes.sum(), np.sum(engine.sizes * (engine.sizes - 1))
        pairs = np.array([count * (count - 1) - inside, inside]) / (2 - engine.context.directed)
        share = float(engine.rates["inside"][0]) if len(engine.rates) else 1.0
        engine.estimates.learn(pairs, self.pair_count() * np.array([1 - share, share]))
        self.upkeep.run(slots, self.elapsed)
        self.elapsed = 0.0

    def _once(self) -> tuple[np.ndarray, np.ndarray]:
        """Each remembered tie's source, and its place in the source's row."""
        ties = self.engine.ties
        owners, places = ties.positions(ties.present())
        codes = ties.codes[places]
        kept = codes & 1 == 0 if self.engine.arcs else owners < codes >> 1
        return owners[kept], places[kept]

    def _faded(self, places: np.ndarray, field: str) -> np.ndarray:
        ties = self.engine.ties
        ages = (ties.clock - ties.records["last"][places]) * (not ties.lasting)
        return ties.records[field][places] * np.exp(-2 / C.memory * ages)
