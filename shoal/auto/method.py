"""What the default method does with each snapshot."""

import math
from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from shoal.algorithms.arrays import distinct, ranks
from shoal.algorithms.graph import Graph, from_edges
from shoal.algorithms.threads import spread
from shoal.auto import rows, traffic
from shoal.auto.attention import BURSTING, DOUBTED, SURER, UNIT, add_news, heed, listen
from shoal.auto.constants import C
from shoal.auto.engine import Engine
from shoal.auto.nursery import seek_births, thinned
from shoal.auto.reader import Reader
from shoal.auto.shards import Shard
from shoal.auto.snapshot import by_node
from shoal.auto.ties import PAIR_BYTES
from shoal.auto.upkeep import Upkeep
from shoal.state.budget import REFILL
from shoal.state.index import NO_SLOTS
from shoal.state.method import Contacts, Context, Method, Ties
from shoal.state.stored import Tree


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
        entries = engine.shards.sort(contacts, engine.arcs, ties.lasting, self._nodes.extent)
        self.idle += contacts.skipped + (not entries)
        if not entries:
            return 0, 0
        nodes = ties.absorb(self.idle == 0, C.rest * engine.calibration.dispersion)
        self._nodes.last_seen[nodes] = contacts.t
        if self._init != "auto" and not len(labels.communities):
            self._initialise()
        flags, news, tallies = self._glance(nodes, entries)
        novelty = add_news(nodes, news, self._membership.labels, labels.communities)
        self._keep_time(novelty, tallies)
        due = self.elapsed >= C.tick or not self._membership.sizes.any()
        waiting = self._seek_births(nodes[flags & BURSTING > 0], due)
        doubted = nodes[flags & DOUBTED > 0]
        if len(waiting):  # Else they would follow each other into one's community.
            doubted = doubted[~np.isin(doubted, waiting[self._membership.labels[waiting] >= 0])]
        if np.count_nonzero(self._membership.sizes) > 1:
            engine.revisit(doubted)
            if len(strangers := self._unlabelled(doubted)) and len(strangers) < len(doubted):
                engine.revisit(strangers)
        else:
            self._place(self._unlabelled(doubted))
        if due:
            self._keep_up()
        engine.seat()
        ignored = sum(tallies[rows.IGNORED].tolist()) // 2
        return entries // 2 - ignored, ignored

    def resume(
        self, source: np.ndarray, target: np.ndarray, contacts: np.ndarray, ages: np.ndarray
    ) -> None:
        """Start from `Membership`'s labels, and ties with these contacts and ages in rounds. It
        takes one shard."""
        ties, shard, slots = self.engine.ties, self.engine.shards.shard, self._nodes.extent
        if len(source):
            shard.snapshot, dated = (
                by_node(
                    Contacts(0, True, 0, NO_SLOTS, source, target, each, None), False, False, slots
                )
                for each in (contacts, ages + 2)
            )
            ties.step, nodes = C.memory, shard.snapshot.nodes
            ties.absorb(False, C.rest)
            ties.step, places = 0.0, shard.arena.positions(nodes, ties.horizon)[1]
            records = shard.arena.records
            records["contacts"][places] = records["traffic"][places]
            records["last"][places] -= dated.weights - 2
            self.engine.labels.watches["joined"][nodes] = C.memory / 2
            self.engine.estimates.remembered = float(contacts.max())
        confidence = self._membership.confidence.copy()
        self._take_labels()
        self._await_ties()
        self._membership.confidence[:] = confidence

    def parameters(self) -> dict[str, Any]:
        engine = self.engine
        return engine.estimates.parameters(engine.drift.hazard, engine.ties.lasting)

    def reserve(self, capacity: int) -> None:
        self.engine.shards.reserve(capacity)
        self.engine.labels.reserve(capacity)

    def restore(self, tree: Tree) -> None:
        self.engine.shards.reserve(self._nodes.capacity)
        super().restore(tree)

    def drop(self, slots: np.ndarray) -> None:
        self.engine.ties.drop(slots)
        self.engine.labels.drop(slots)
        self.bursting = self.bursting[~np.isin(self.bursting, slots)]

    def anchored(self, slots: np.ndarray) -> np.ndarray:
        return (self.engine.ties.rows["length"][slots] > 0) & self.engine.ties.lasting

    def pair_count(self) -> int:
        return self.engine.ties.entries // 2

    def pair_shares(self) -> list[int]:
        return [entries // 2 for entries in self.engine.shards.loads]

    def pair_bytes(self, more: int = 0) -> int:
        return (self.pair_count() + more) * PAIR_BYTES

    def fit(self, allowed: int) -> int:
        if self.pair_bytes() <= allowed or self.engine.ties.lasting:
            return 0
        return self.engine.ties.evict(int(allowed // PAIR_BYTES * REFILL))

    def ties(self) -> Ties:
        return traffic.joined(self._ask(traffic.listed, self._listing()))

    def summed[T](self, work: Callable[[Ties], T], twice: bool = False, rates: bool = False) -> T:
        snapshots = 1 if self.engine.ties.lasting else max(self.engine.estimates.remembered, 1)
        listing = self._listing()._replace(twice=twice, snapshots=float(snapshots * rates))
        return reduce(add, self._ask(traffic.summed, listing, work))

    def neighbours(self, slot: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        engine, here = self.engine, np.array([slot], np.int32)
        given = self._listing()._replace(twice=True), engine.reader()
        [(row, entries)] = engine.shards.ask(
            _row, here, engine.labels.floors[here], given=given
        ).results
        others, rows = np.unique(row.target, return_inverse=True)
        amounts = np.bincount(rows, row.traffic, len(others))
        if np.count_nonzero(self._membership.sizes) < 2:
            return others, amounts, amounts
        ratios = np.append(engine.rates["ratio"], 1)[self._membership.labels[entries["other"]]]
        nats = np.log(ratios * engine.calibration.lifts[entries["contacts"], entries["weight"]])
        weights = np.bincount(others.searchsorted(entries["other"]), nats, len(others))
        return others, weights, amounts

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
        """Start from a given Partition, or from a static method on the first edges."""
        membership, slots = self._membership, self.engine.ties.present()
        if self._init == "given":
            self._take_labels(lasted=2 * C.memory)
            self._await_ties()
        else:
            given = slots, self._listing(), self.initialiser()
            membership.assign(slots, self.engine.shards.job(_first_labels, *given))
            self._take_labels()

    def _take_labels(self, lasted: float = 0.0) -> None:
        """Believe `Membership`'s labels. Those that have outlasted the memory are evidence."""
        engine, labels, membership = self.engine, self.engine.labels, self._membership
        slots = np.flatnonzero(membership.labels >= 0).astype(np.int32)
        labels.restart(slots, engine.ties.clock - lasted)
        engine.refit()
        inside = self.summed(partial(_ends_inside, membership.labels, len(membership.sizes)))
        labels.communities["inside"] = (inside + C.shrinkage) / (engine.volumes + C.shrinkage + 1)
        engine.fit_rates()

    def _await_ties(self) -> None:
        """Labels that rest on other ties than these are not searched until their communities have
        recent ties of their own."""
        owed = C.recent * self._membership.sizes
        self.engine.labels.communities["unsearched"] = -owed
        self.upkeep.unfitted = -float(owed.sum())

    def _glance(self, nodes: np.ndarray, entries: int) -> tuple[np.ndarray, ...]:
        """The flags and the novelty of a snapshot's nodes, and the tallies of its entries."""
        engine, labels, ties = self.engine, self.engine.labels, self.engine.ties
        census = 0.0 if ties.lasting else min(entries / ties.entries, 1.0)
        answers = engine.shards.ask(listen, nodes, given=(len(engine.rates), census))
        parts, tallies = zip(*answers.results, strict=True)
        heard, membership = answers.joined(parts), self._membership
        flags, news = np.empty(len(nodes), np.uint8), np.empty(len(nodes), np.float32)
        chance = engine.drift.hazard * max(ties.clock - ties.previous, C.tick)
        ceiling = -math.log(chance / max(len(engine.rates), 1))
        noise = max(engine.calibration.noise - engine.support / 2, 0.0)
        state = membership.labels, membership.confidence, labels.beliefs, labels.watches, ties.rows
        given = (
            engine.rates,
            float(ties.horizon),
            float(ties.clock),
            ceiling,
            engine.standing,
            noise,
            engine.breaking,
        )

        def part(start: int, stop: int) -> None:
            own = slice(start, stop)
            heed(nodes[own], heard[own], *state, *given, news[own], flags[own])

        spread(part, len(nodes), 4 * len(nodes))
        if labels.stale is not None:
            labels.outdate(nodes[flags & SURER > 0], "sure")
        return flags, news, reduce(add, tallies)

    def _keep_time(self, novelty: float, tallies: np.ndarray) -> None:
        """Let the snapshot take as many rounds as it has novelty for each active node."""
        engine, ties = self.engine, self.engine.ties
        if 2 * novelty > engine.volumes.sum():
            engine.refit()
        ties.step = min(novelty / engine.population, C.memory / 4)
        self.elapsed += ties.step
        between, inside = (tallies[-1] / UNIT).tolist()
        chance = float((engine.rates["share"] ** 2).sum()) if engine.count > 1 else 1.0
        engine.drift.note_mixing(ties.clock, between + inside, inside, chance, engine.bursts)
        self.engine.estimates.count(
            tallies[:-1], self.idle + 1, ties.clock - ties.previous, ties.step
        )
        self.upkeep.earn(novelty)
        self.idle = 0

    def _unlabelled(self, slots: np.ndarray) -> np.ndarray:
        slots = slots[self._membership.labels.take(slots) < 0]
        return slots[self.engine.ties.rows["length"][slots] > 0] if len(slots) else slots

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

    def _listing(self) -> traffic.Listing:
        ties = self.engine.ties
        fading = 2 / C.memory * (not ties.lasting)
        return traffic.Listing(float(ties.horizon), float(ties.clock), fading, self.engine.arcs)

    def _ask[T](self, work: Callable[..., T], *given: Any) -> list[T]:
        """Have each shard work on all its active nodes."""
        return self.engine.shards.ask(work, self.engine.ties.present(), given=given).results


def _row(
    shard: Shard, slots: np.ndarray, floors: np.ndarray, listing: traffic.Listing, reader: Reader
) -> tuple[Ties, np.ndarray]:
    """A node's ties, and the entries of those that speak of where it is."""
    return traffic.listed(shard, slots, listing), reader.local_ties(shard, slots, floors).entries


def _first_labels(
    shard: Shard, slots: np.ndarray, listing: traffic.Listing, label: Callable[[Graph], np.ndarray]
) -> np.ndarray:
    source, target, _ = traffic.joined(shard.ask(traffic.listed, slots, given=[listing]).results)
    graph = from_edges(len(slots), slots.searchsorted(source), slots.searchsorted(target))
    return ranks(label(graph))


def _ends_inside(labels: np.ndarray, count: int, ties: Ties) -> np.ndarray:
    own = labels[ties.source]
    return 2 * np.bincount(own + 1, own == labels[ties.target], count + 1)[1:]
