"""The default method's kernels, against dense arithmetic on random inputs."""

from itertools import combinations
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from scipy.special import softmax

from shoal.algorithms import approximate
from shoal.algorithms.scores import accuracy
from shoal.auto import description, rows, weighing
from shoal.auto.attention import WATCH, listen
from shoal.auto.constants import C
from shoal.auto.copies import Copy
from shoal.auto.description import Blocks, Kind
from shoal.auto.dividing import EVEN, divide
from shoal.auto.frozen import AGES, CLASSES, ENTRY, Frozen
from shoal.auto.marks import Marks
from shoal.auto.marks import gain as mark_gain
from shoal.auto.model import RATES, Model
from shoal.auto.posterior import BELIEF, infer
from shoal.auto.propagation import propagate
from shoal.auto.shards import Shard, Shards
from shoal.auto.snapshot import Snapshot, by_node
from shoal.auto.ties import Ties
from shoal.state.index import NO_SLOTS
from shoal.state.method import Contacts

either_way = pytest.mark.parametrize("arcs", [False, True], ids=["edges", "arcs"])


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def listed(source, target, n, arcs, weight=None, removed=None, lasting=False):
    ends = source.astype(np.int32), target.astype(np.int32)
    return by_node(Contacts(0, True, 0, NO_SLOTS, *ends, weight, removed), arcs, lasting, n)


def mirrored(matrix, arcs):
    """A matrix without its diagonal, and symmetric unless it is of arcs."""
    upper = np.triu(matrix, 1)
    return upper + (np.tril(matrix, -1) if arcs else upper.T)


def graph(rng, labels, inside, between, arcs):
    """Random ties, and the two classes of marks of each pair."""
    same = labels[:, None] == labels
    ties = mirrored(rng.random(same.shape) < np.where(same, inside, between), arcs)
    return ties, [mirrored(rng.binomial(CLASSES - 1, 0.4 + 0.1 * same), arcs) for _ in range(2)]


def frozen_of(ties, marks, arcs):
    owners, incoming, others = np.stack([ties, ties.T & arcs], axis=1).nonzero()
    entries = np.zeros(len(owners), ENTRY)
    entries["other"], entries["incoming"] = others, incoming
    for field, classes in zip(("contacts", "weight"), marks, strict=True):
        entries[field] = np.where(incoming, classes[others, owners], classes[owners, others])
    return Frozen(owners.searchsorted(np.arange(len(ties) + 1)), entries)


@numba.njit
def gain(tilt, inside, within, between, across):
    return mark_gain(tilt, inside, within, between, across)


@numba.njit
def logs_and_powers(values, exponents, found):
    for at in range(len(values)):
        found[0, at], found[1, at] = approximate.log(values[at]), approximate.exp(exponents[at])
        found[2, at] = approximate.log2(values[at])


def test_logarithms_and_exponentials_are_close(rng):
    exponents = rng.uniform(-80, 80, 5000).astype(np.float32)
    values, found = np.exp(exponents), np.empty((3, len(exponents)))
    values[:100] = 2.0 ** np.arange(-50, 50)
    logs_and_powers(values, exponents, found)
    assert found[0] == pytest.approx(np.log(values), abs=0.002)
    assert found[1] / np.exp(exponents) == pytest.approx(1, abs=0.002)
    assert found[2, :100].tolist() == list(range(-50, 50))


@either_way
@pytest.mark.parametrize("form", ["plain", "weights", "removals"])
def test_a_snapshot_lists_each_pair_at_both_ends(rng, arcs, form):
    source, target = rng.integers(-1, 20, (2, 400))
    weight = None if form == "plain" else rng.uniform(0.1, 9, 400)
    removed = rng.random(400) < 0.3 if form == "removals" else None
    expected = {}
    for row, (a, b) in enumerate(zip(source.tolist(), target.tolist(), strict=True)):
        amount = 1 if weight is None else weight[row]
        for key in ((a, b, 0), (b, a, int(arcs))) if a != b and min(a, b) >= 0 else ():
            summed = expected.get(key, 0) + amount
            expected[key] = summed if removed is None else amount * (not removed[row])
    nodes, starts, codes, weights = listed(
        source, target, 25, arcs, weight, removed, removed is not None
    )
    keys = np.column_stack([np.repeat(nodes, np.diff(starts)), codes >> 1, codes & 1]).tolist()
    assert dict(zip(map(tuple, keys), weights, strict=True)) == pytest.approx(expected, rel=1e-5)
    assert [key[:2] for key in keys] == sorted(list(key[:2]) for key in expected)


def ties_among(n, lasting):
    (shards := Shards(Copy())).reserve(n)
    return Ties(shards, lasting)


def assert_holds(ties, arcs, **dense):
    """Each end has each tie once, and the fields of the dense matrices, which are 0 elsewhere."""
    arena = ties.shards.shard.arena
    owners, places = arena.positions(ties.present(), ties.horizon)
    others, incoming = np.divmod(arena.codes[places], 2)
    assert len(places) == np.count_nonzero(dense["traffic"]) * (1 + arcs)
    assert ties.entries == ties.rows["length"].sum()
    for field, matrix in dense.items():
        found = np.zeros((2, *matrix.shape))
        found[incoming, owners, others] = arena.records[field][places]
        np.testing.assert_allclose(found, [matrix, matrix.T * arcs], rtol=0.01)


@either_way
def test_ties_fade_expire_and_are_dropped_like_dense_matrices(rng, arcs):
    n, ties, clock, memory = 30, ties_among(30, False), 0.0, C.memory / 2
    shard = ties.shards.shard
    ties.sweep(0.0, memory)
    last, contacts, traffic = state = np.zeros((3, n, n))
    for step in range(120):
        weights = mirrored((rng.random((n, n)) < 0.04) * rng.uniform(1, 5, (n, n)), arcs)
        source, target = (weights if arcs else np.triu(weights)).nonzero()
        shard.snapshot = snapshot = listed(source, target, n, arcs, weights[source, target])
        ties.step = rng.uniform(0.5, 4)
        previous, clock, met = clock, clock + ties.step, weights > 0
        state[:, last < clock - memory] = 0
        ties.absorb(True, 20.0)
        kinds, novelty = shard.kinds, shard.novelty

        out = snapshot.codes & 1 == 0
        new, kept, gaps = last[met] == 0, last[met] == previous, clock - last[met]
        expected = np.select([new, kept], [rows.NEW, rows.KEPT], rows.REPEATED)
        assert kinds[out].tolist() == expected.tolist()
        expected = np.select([new, kept], [1, 0], np.minimum(gaps / 20, 1))
        assert novelty[out] == pytest.approx(expected, abs=1e-4)

        state[1:, met] *= np.exp(-2 * gaps / C.memory)
        last[met], contacts[met], traffic[met] = clock, contacts[met] + 1, (traffic + weights)[met]
        ties.sweep(ties.step, memory)
        if step % 25 == 24:
            ties.drop(gone := rng.choice(n, 3, replace=False).astype(np.int32))
            state[:, gone] = state[:, :, gone] = 0
        if step % 40 == 39:
            times = np.sort((last if arcs else np.triu(last))[last > 0])
            state[:, last <= times[-101]] = 0
            assert ties.evict(100) == np.count_nonzero((times > 0) & (times <= times[-101])) > 0
        assert_holds(ties, arcs, last=last, contacts=contacts, traffic=traffic)


@either_way
def test_lasting_ties_stay_until_they_are_removed(rng, arcs):
    n, ties = 15, ties_among(15, True)
    traffic, ties.step = np.zeros((n, n)), C.memory / 4
    for _ in range(40):
        source, target = rng.integers(n, size=(2, 30))
        weight, removed = rng.uniform(1, 5, 30), rng.random(30) < 0.4
        ties.shards.shard.snapshot = listed(source, target, n, arcs, weight, removed, True)
        ties.absorb(True, C.rest)
        ties.sweep(ties.step, C.memory)
        for a, b, amount in zip(source, target, weight * ~removed, strict=True):
            traffic[(a, b) if arcs else (min(a, b), max(a, b))] = amount
        assert_holds(ties, arcs, traffic=mirrored(traffic, arcs))


@pytest.mark.parametrize("lasting", [False, True])
def test_what_a_node_hears_is_the_sum_over_its_entries(rng, lasting):
    n, size, census = 30, 400, 0.0 if lasting else 0.2
    owners, others = np.sort(rng.integers(n, size=size)), rng.integers(n, size=size)
    choices = [rows.NEW, rows.ENDED, rows.IGNORED] if lasting else [rows.NEW, rows.REPEATED]
    kinds = rng.choice(choices, size).astype(np.uint8)
    novelty = np.where(kinds == rows.REPEATED, rng.random(size), kinds != rows.IGNORED)
    labels, watches = rng.integers(-1, 3, n, np.int32), np.zeros(n, WATCH)
    watches["before"] = rng.integers(-1, 3, n)
    nodes, starts = np.unique(owners.astype(np.int32), return_index=True)
    shard = Shard(SimpleNamespace(numbers=labels, watches=watches))
    shard.snapshot = Snapshot(nodes, np.append(starts, size), 2 * others.astype(np.int32), None)
    shard.kinds, shard.novelty = kinds, novelty.astype(np.float32)
    shard.arena.reserve(n)
    shard.arena.rows["length"] = lengths = rng.integers(12, size=n)
    heard, tallies = listen(shard, nodes, 3, census)

    for node, sums in zip(nodes, heard, strict=True):
        theirs, own = labels[others[owners == node]], kinds[owners == node]
        weights, away = np.maximum(novelty[owners == node], census), theirs != labels[node]
        votes = np.where(own == rows.ENDED, -min(C.shrinkage / max(lengths[node], 1), 1), weights)
        home, rival = votes[~away].sum(), max(np.bincount(theirs + 1, votes * away).max(), 0)
        proof = home - votes[theirs == watches["before"][node]].sum()
        counts = len(own), away.sum(), np.sum(own == rows.NEW), np.sum(away & (own == rows.NEW))
        expected = *counts, weights.sum(), home - rival, proof
        assert sums.tolist() == pytest.approx(expected, abs=1e-4)
    inside = labels[owners] == labels[others]
    assert (tallies[:-1].ravel() == np.bincount(2 * kinds + inside, minlength=10)).all()


@either_way
def test_blocks_sum_ties_pairs_and_exposure(rng, arcs):
    labels = rng.integers(-1, 4, 70).astype(np.int32)
    ties, marks = graph(rng, labels, 0.6, 0.2, arcs)
    blocks = Blocks.of(frozen_of(ties, marks, arcs), labels, Kind(arcs))
    member = (labels[:, None] == np.arange(4)).astype(float)
    ties = ties * np.outer(labels >= 0, labels >= 0) / (1 if arcs else 2)
    activity = np.outer(ties.sum(axis=1), ties.sum(axis=0)) * (1 - np.eye(70))
    for column, matrix in (
        (description.TIES, ties),
        (description.EXPOSURE, activity * ties.sum() / activity.sum()),
        (description.PAIRS, (activity + activity.T > 0) / 2),
    ):
        assert blocks.inside[:, column] == pytest.approx(np.diag(member.T @ matrix @ member))
    assert blocks.sizes == pytest.approx(member.sum(axis=0))
    volumes = member.T @ np.column_stack([ties.sum(axis=1), ties.sum(axis=0)])
    assert blocks.volumes == pytest.approx(volumes)
    assert blocks.ties == pytest.approx(volumes.mean(axis=1))


@either_way
@pytest.mark.parametrize("inside", [0.5, 0.2, 0.05], ids=["dense", "chance", "sparse"])
def test_what_two_communities_save_apart_is_what_their_merge_loses(rng, arcs, inside):
    labels = rng.integers(4, size=80).astype(np.int32)
    ties, marks = graph(rng, labels, inside, 0.2, arcs)
    blocks = Blocks.of(frozen_of(ties, marks, arcs), labels, Kind(arcs))
    usual = blocks.survey.usual[:-1].T.astype(float)
    marks = marks - (usual[:, :, None] + usual[:, None, :])
    for a, b in combinations(range(4), 2):
        across = np.outer(labels == a, labels == b)
        cut = ties & (across | across.T & arcs)
        cuts = np.array([[cut.sum(), *(classes[cut].sum() for classes in marks), 0]], float)
        groups = np.unique(np.where(np.arange(4) == b, a, np.arange(4)), return_inverse=True)[1]
        lost = blocks.saved() - blocks.relabelled(groups[labels].astype(np.int32)).saved()
        assert blocks.saved_apart(np.array([a]), np.array([b]), cuts) == pytest.approx(
            lost, abs=1e-3
        )


@either_way
def test_a_coarser_labelling_has_the_sums_of_its_parts(rng, arcs):
    labels, groups = rng.integers(-1, 9, 90).astype(np.int32), rng.permutation(9) % 4
    frozen = frozen_of(*graph(rng, labels, 0.6, 0.2, arcs), arcs)
    frozen.entries["period"], frozen.entries["repeats"] = rng.integers(
        3, size=(2, len(frozen.entries))
    )
    frozen.entries["other"][::7] = -2 - rng.integers(5, size=len(frozen.entries[::7]))
    joined = Blocks.of(frozen, labels, Kind(arcs), outsiders=True).joined(groups)
    assert joined.labels.tolist() == [groups[k] if k >= 0 else -1 for k in labels]
    direct = Blocks.of(frozen, joined.labels, Kind(arcs))
    assert joined.inside == pytest.approx(direct.inside)
    assert joined.ties == pytest.approx(direct.ties)
    assert joined.saved() == pytest.approx(direct.saved())


def test_a_group_saves_what_dense_arithmetic_says(rng):
    n, ends, trust, groups = 60, 5000.0, 0.8, np.repeat([1, 2, 0], 20)
    ties, marks = graph(rng, groups, 0.8, 0.05, False)
    frozen, terms = frozen_of(ties, marks, False), np.zeros(n, weighing.TERMS)
    frozen.entries["began"] = rng.integers(3, size=len(frozen.entries))
    terms["group"], terms["label"], terms["known"] = groups, rng.integers(-1, 4, n), groups < 2
    for name in ("expected", "nats", "echo", "naming"):
        terms[name] = rng.random(n)
    terms["naming"][0] = 1000  # It is better off where it is.
    shares, tallies = rng.uniform(0.05, 0.2, AGES), np.zeros(n + 1, weighing.TALLY)
    weighing._settle(*frozen, terms, ends, shares, trust, tallies)

    groups[0], degrees = 0, ties.sum(axis=1)
    assert (terms["group"] == groups).all()
    home = ties & (terms["label"][:, None] == terms["label"]) & (terms["label"] >= 0)
    for group in (1, 2):
        member, own = groups == group, terms[groups == group]
        inside, both = (each[member][:, member].sum(axis=1) for each in (ties, home))
        volume = degrees[member].sum()
        chance = np.outer(degrees, degrees)[member][:, member] / ends
        ages = np.bincount(frozen.entries["began"][member[frozen.owners()]]) / volume
        crowding = np.sum(ages**2 / shares[:3]) if group == 1 else 1
        ratio = inside.sum() / (chance.sum() - chance.trace()) / crowding
        away = np.log(1 - inside.sum() / (volume + C.shrinkage)) * (degrees[member] - inside)
        gained = trust * inside * np.log(ratio) + away - both * own["echo"]
        left = (home[member].sum(axis=1) - both) * own["nats"] - own["expected"]
        lost = own["naming"] + np.minimum(left, inside * np.log(2) - np.log(C.odd) / member.sum())
        assert tallies["saved"][group] == pytest.approx(np.sum(gained / 2 - lost))


def test_a_close_group_is_found_among_the_parts_that_chance_makes_of_its_host(rng):
    labels = np.repeat([0, 1], [400, 14])
    chances = np.array([[0.2, 0.001], [0.001, 0.5]])[labels[:, None], labels]
    ties = np.triu(rng.random(chances.shape) < chances, 1)
    frozen = frozen_of(ties | ties.T, np.zeros((2, *ties.shape), int), False)
    found = divide(frozen, np.zeros(414, np.int32), Kind(False), EVEN, np.zeros(1, bool), 0)
    assert found.saved[0] > C.margin
    assert accuracy(found.beliefs["label"], labels) > 0.99


def model_of(rng, count, lowest, highest):
    rates = np.zeros(count, RATES)
    rates["prior"], rates["share"] = rng.dirichlet(np.full(count, 8), 2)
    rates["ratio"], rates["parent"] = rng.uniform(lowest, highest, count), np.arange(count)
    rates["penalty"] = np.log1p((rates["ratio"] - 1) * rates["share"])[:, None]
    return Model(rates, rng.uniform(0.9, 1.3, (CLASSES, CLASSES)))


@either_way
def test_the_posterior_among_certain_partners_is_bayes_rule(rng, arcs):
    labels, model = np.arange(60) % 4, model_of(rng, 4, 2, 4)
    ties, marks = graph(rng, labels, 0.25, 0.2, arcs)
    frozen, beliefs = frozen_of(ties, marks, arcs), np.zeros(60, BELIEF)
    beliefs["label"], beliefs["sure"] = labels, 1
    infer(frozen, beliefs, beliefs, model, found := beliefs.copy())
    prior, ratio, share = (model.rates[field] for field in ("prior", "ratio", "share"))
    penalty, compared = model.rates["penalty"][:, 0], 0
    for own, entries, belief in zip(
        labels, np.split(frozen.entries, frozen.starts[1:-1]), found, strict=True
    ):
        theirs = labels[entries["other"]]
        if not (counts := np.bincount(theirs, minlength=4)).all():
            continue  # Communities that it has no tie to are pooled.
        factors = ratio[theirs] * model.lifts[entries["contacts"], entries["weight"]]
        support = np.bincount(theirs, np.log(factors))
        if np.diff(np.sort(np.delete(support, own))).min() < 0.05:
            continue  # Either may be taken for the second community.
        two = [own, np.where(np.arange(4) == own, -np.inf, support).argmax()]
        halved = support - len(theirs) * penalty / 2 - counts * np.log(2) * (1 - 2 / (ratio + 1))
        none = np.sum(np.log1p(share[theirs] * (factors - 1)) - penalty[theirs])
        logs = [*(support - len(theirs) * penalty), halved[two].sum(), none]
        posterior = softmax(logs + np.log([*prior, C.odd * prior[two].min(), C.odd]))
        chances, compared = posterior[:4].copy(), compared + 1
        chances[two] += posterior[4] / 2
        assert belief["sure"] == pytest.approx(chances[belief["label"]], abs=0.005)
        assert belief["doubt"] == pytest.approx(chances[belief["rival"]], abs=0.005)
        claims = posterior[:4] + posterior[4] * (np.arange(4) == own)
        assert claims[belief["label"]] > claims.max() - 0.005
        assert belief["hub"] == pytest.approx(posterior[5], rel=0.05)
        alone = posterior[belief["label"]]
        odds = alone / (1 - posterior[4] - alone)
        assert belief["margin"] == pytest.approx(np.log(odds), abs=0.05)
    assert compared > 25


def test_a_posterior_does_not_depend_on_who_is_inferred_with_it(rng):
    labels, model = np.arange(90) % 4, model_of(rng, 4, 2, 4)
    frozen, beliefs = frozen_of(*graph(rng, labels, 0.08, 0.03, False), False), np.zeros(90, BELIEF)
    for date in ("last", "earlier", "began"):
        frozen.entries[date] = frozen.entries["last"] + rng.integers(8, size=len(frozen.entries))
    frozen.entries["share"] = rng.choice([0, 100, 255], len(frozen.entries))
    beliefs["label"], beliefs["sure"] = labels, rng.random(90)
    chain = model.chain._replace(hazard=0.01, breaking=1.0, ending=-0.3, keeping=0.2)
    model = Model(*model[:2], chain, np.arange(AGES) // 2, rng.random(AGES).astype(np.float32))
    infer(frozen, beliefs, beliefs, model, found := beliefs.copy())
    for node in range(90):
        own = Frozen(frozen.starts[node : node + 2], frozen.entries)
        infer(own, beliefs[node : node + 1], beliefs, model, alone := np.empty(1, BELIEF))
        assert alone[0] == found[node]


@either_way
def test_propagation_reaches_the_fixed_point_of_dense_messages(rng, arcs):
    n, model = 40, model_of(rng, 3, 1.2, 1.5)
    ties, marks = graph(rng, np.arange(n) % 3, 0.12, 0.05, arcs)
    ratio, prior = model.rates["ratio"], model.rates["prior"]
    # Axes: the way that a tie leads, the node that hears, its partner, and the community.
    tied, lifts = np.stack([ties, ties.T & arcs]), model.lifts[*marks]
    pulls = tied[..., None] * (np.stack([lifts, lifts.T])[..., None] * ratio - 1)
    degrees, back = tied.sum(axis=2), slice(None, None, -1 if arcs else 1)
    weights = degrees[back] / np.maximum(degrees[back].sum(axis=1, keepdims=True), 1)
    chances, messages = np.full((n, 3), 1 / 3), np.full(pulls.shape, 1 / 3)
    for _ in range(300):
        heard, field = np.log1p(messages * pulls), np.log1p((ratio - 1) * (weights @ chances))
        logs = np.log(prior) + heard.sum(axis=(0, 2)) - degrees.T @ field
        chances = (chances + softmax(logs, axis=1)) / 2
        messages = softmax(logs[:, None] - heard, axis=3)[back].transpose(0, 2, 1, 3)
    found = propagate(frozen_of(ties, marks, arcs), rng.dirichlet(np.ones(3), n), model)
    np.testing.assert_allclose(found, chances, atol=2e-4)


@pytest.mark.parametrize("mark", [0, 1], ids=["contacts", "weight"])
def test_marks_recover_a_known_tilt(rng, mark):
    classes, pool = np.arange(CLASSES), rng.dirichlet(np.full(CLASSES, 5))
    inside = pool / (1 + np.exp(-0.08 * (classes - 7)))
    counts = 1e5 * np.array([inside, pool - inside])
    shares = counts / counts.sum(axis=1, keepdims=True)
    sums = np.outer(counts.sum(axis=1), [1, pool @ classes, pool @ classes])
    sums[:, 1 + mark] = counts @ classes
    marks, exact = Marks(1e5 * np.array([pool, pool])), np.log(shares[0] / shares[1])
    found = np.moveaxis(marks.log_ratios(*sums), mark, 1)
    np.testing.assert_allclose(found, np.tile(exact, (CLASSES, 1)), atol=0.02)
    gains, backwards = (
        [gain(marks.tilts[each], *np.ravel(sets[:, [0, 1 + each]])) for each in range(2)]
        for sets in (sums, sums[::-1])
    )
    assert gains[mark] == pytest.approx(np.sum(counts * np.log(shares / pool)), rel=0.05)
    assert gains[1 - mark] == 0
    assert not any(backwards)
