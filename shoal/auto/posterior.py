"""A node's posterior, from its dated ties and its partners' beliefs.

The node's community is a hidden Markov chain over the age bins of its ties. Its states are four
candidates, all the other communities as one, two communities at once, and none. Several nodes'
chains run side by side, each in a *lane* of the processor's vectors.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, uint64

from shoal.algorithms.approximate import exp, log
from shoal.algorithms.arrays import put
from shoal.algorithms.jit import inline, kernel, prefetch
from shoal.algorithms.threads import together
from shoal.auto.constants import C
from shoal.auto.evidence import (
    BATCH,
    BREAK,
    CANDIDATES,
    COLUMNS,
    IN,
    KIN,
    NEVER,
    OUT,
    PLAIN,
    SUPPORT,
    TIES,
    shortlist,
    tabulate,
)
from shoal.auto.frozen import FAR, Frozen
from shoal.auto.model import Chain, Model
from shoal.state.stored import as_bytes

BELIEF = np.dtype(
    [
        ("label", "i4"),
        ("sure", "f4"),  # The chance that the label is right.
        ("rival", "i4"),
        ("doubt", "f4"),  # The chance that the rival is right.
        ("settled", "f4"),  # In: rounds for which it has had the label. Out: since it moved.
        ("hub", "f4"),  # The chance that it has belonged to no community all along.
        ("margin", "f4"),  # Log-odds of the label alone over any other, which news wears away.
    ]
)
REST, BOTH, NONE, STATES = range(CANDIDATES, CANDIDATES + 4)
# However broken its habits, a node is not expected to move more often than this in a round.
MOST_HAZARD = 0.3
# The chance whose log-odds are `C.sure`.
SURE = 1 / (1 + math.exp(-C.sure))
ONE, HALF, ZERO = float32(1), float32(0.5), float32(0)

# A sweep of this many nodes is made in two halves.
HALVED = 8192
LANES = 32
_BY_STATE = [
    "target",  # Where a move leads.
    "posterior",
    "stayed",  # Its part without a move,
    "moved",  # and its sum of the last move's age.
    "nats",  # The log-likelihood of one age bin,
    "out",  # which loses so much for each tie out,
    "into",  # and in,
    "kin",  # and gains so much for one to kin.
    "half",  # What a tie to a candidate loses if the node is there only half of the time.
]
_BY_LANE = ["broken", "before", "chance", "most", "total", "scale", "least"]
CHAINS = np.dtype(
    [(name, "f4", (STATES, LANES)) for name in _BY_STATE]
    + [(name, "f4", LANES) for name in _BY_LANE]
)


def in_doubt(beliefs: np.ndarray) -> np.ndarray:
    """Whose label another may replace, or is not the node's only community."""
    return (beliefs["margin"] < C.sure) | (beliefs["sure"] < SURE)


def infer(
    frozen: Frozen,
    own: np.ndarray,
    beliefs: np.ndarray,
    model: Model,
    found: np.ndarray,
    doubted: bool = False,
) -> None:
    """Write each node's new belief to `found`, from its `own` and its partners' `beliefs`. If
    those are `found`, later nodes hear of it. With `doubted`, only those in doubt there."""
    places = np.flatnonzero(in_doubt(found)) if doubted else np.arange(len(own))
    if len(places) < HALVED:
        _infer_at(frozen, places, own, beliefs, model, found)
        return
    # Each half hears of its own nodes alone, so that two threads can share a large sweep.
    first, second = np.array_split(places, 2)
    copy = as_bytes(found).copy().view(BELIEF)
    together(
        partial(_infer_at, frozen, first, own, beliefs, model, found),
        partial(_infer_at, frozen, second, own, copy if found is beliefs else beliefs, model, copy),
        len(frozen.entries),
    )
    put(found, second, copy.take(second))


def _infer_at(
    frozen: Frozen,
    places: np.ndarray,
    own: np.ndarray,
    beliefs: np.ndarray,
    model: Model,
    found: np.ndarray,
) -> None:
    count, lanes = len(model.rates), LANES
    if found is beliefs:  # Those who run side by side are few and far apart, or they would swing.
        lanes = min(len(places) // LANES + 1, LANES)
    given = model.rates, model.lifts.astype(float32), np.log(model.lifts, dtype=float32), *model[2:]
    lists = np.zeros((count, 3), float32), np.empty(count + 1, np.uint32)
    names, table = np.empty((lanes, CANDIDATES), np.int32), (len(model.trust), COLUMNS, lanes)
    room = names, np.empty(table, float32), np.zeros(1, BATCH), np.zeros(1, CHAINS)
    _infer(*frozen, places, own, beliefs, *given, C.odd, found, *lists, *room)


@inline
def _begin(
    chains: Any,
    lane: int,
    names: np.ndarray,
    rates: np.ndarray,
    odd: float,
    hub: bool,
    doubt: float,
) -> None:
    """Write a node's terms in its lane. It was in its own community, but for some `doubt`."""
    rest, out, into, count = ONE, ZERO, ZERO, ZERO
    for place in range(CANDIDATES):
        own, named = rates[max(names[place], 0)], float32(names[place] >= 0)
        chains.target[place, lane], chains.kin[place, lane] = named * own.prior, named * own.kin
        chains.out[place, lane], chains.into[place, lane] = (
            named * own.penalty[0],
            named * own.penalty[1],
        )
        chains.half[place, lane] = float32(0.693) * (own.ratio - ONE) / (own.ratio + ONE)
        rest, count = rest - named * own.prior, count + named
        out, into = out + named * own.penalty[0], into + named * own.penalty[1]
    chains.out[REST, lane], chains.into[REST, lane] = out / max(count, ONE), into / max(count, ONE)
    chains.target[REST, lane] = rest * (rest > 1e-5)
    chains.target[BOTH, lane] = odd * min(chains.target[0, lane], chains.target[1, lane])
    chains.target[NONE, lane] = odd * hub
    chains.before[lane], chains.broken[lane], chains.total[lane] = -1, 0, 0
    for state in range(STATES):
        first = doubt * chains.target[state, lane] + (1 - doubt) * (state == 0)
        chains.posterior[state, lane] = chains.stayed[state, lane] = first
        chains.moved[state, lane] = 0
        chains.total[lane] += chains.posterior[state, lane]


@inline
def _emit(chains: Any, row: np.ndarray, count: int) -> None:
    """Turn one age bin's sums into the states' log-likelihoods."""
    out, into = row[OUT], row[IN]
    for lane in range(count):
        chains.nats[BOTH, lane], chains.nats[NONE, lane] = 0, row[PLAIN, lane]
        penalty = out[lane] * chains.out[REST, lane] + into[lane] * chains.into[REST, lane]
        chains.nats[REST, lane] = -penalty
    for place in range(CANDIDATES):
        support, kin = row[SUPPORT + place], row[KIN + place]
        for lane in range(count):
            penalty = out[lane] * chains.out[place, lane] + into[lane] * chains.into[place, lane]
            chains.nats[place, lane] = support[lane] + kin[lane] * chains.kin[place, lane] - penalty
    for place in range(2):
        support, kin, own, mate = (
            row[SUPPORT + place],
            row[KIN + place],
            row[TIES + place],
            row[TIES + 1 - place],
        )
        for lane in range(count):
            shared = chains.nats[place, lane] + support[lane]
            shared -= min(kin[lane], mate[lane]) * chains.kin[place, lane]
            chains.nats[BOTH, lane] += shared * HALF - own[lane] * chains.half[place, lane]


@inline
def _step(
    chains: Any, row: np.ndarray, age: int, hazard: float32, trust: float32, count: int
) -> None:
    """Let each node move since the last bin in which it had ties, and weigh this bin's."""
    here, far = (FAR[age] + FAR[age - 1]) * HALF if age else ZERO, FAR[age]
    out, into = row[OUT], row[IN]
    for lane in range(count):
        # New ties since, and no old ones kept up, are a sign of a move even in a bursty stream.
        odds = exp(min(max(chains.broken[lane], ZERO), float32(40)))
        rate, before = max(hazard, min(hazard * odds, float32(MOST_HAZARD))), chains.before[lane]
        seen = out[lane] + into[lane] > ZERO
        chains.chance[lane] = min(rate * max(before - here, ZERO), HALF) * float32(seen)
        chains.before[lane] = here if seen else before
        # Without ties here nothing changes, not by a bit, so a node's neighbours in the lanes
        # cannot matter. What is next to nothing becomes 0, since denormal numbers are slow.
        chains.scale[lane] = ONE / (chains.total[lane] if seen else ONE)
        chains.least[lane] = float32(1e-25) * float32(seen)
        chains.total[lane], chains.most[lane] = 0, -NEVER
    for state in range(STATES):
        for lane in range(count):
            barred = NEVER * float32(chains.target[state, lane] == ZERO)
            chains.most[lane] = max(chains.most[lane], chains.nats[state, lane] - barred)
    for state in range(STATES):
        for lane in range(count):
            chance, scale, least = chains.chance[lane], chains.scale[lane], chains.least[lane]
            nats = (chains.nats[state, lane] - chains.most[lane]) * (trust if least else ZERO)
            emission = exp(min(max(nats, float32(-40)), ZERO))
            posterior = chains.posterior[state, lane] * scale
            stayed, moved = chains.stayed[state, lane] * scale, chains.moved[state, lane] * scale
            jump = chance * chains.target[state, lane] * (ONE - posterior) * emission
            left = (ONE - chance) * emission
            chains.posterior[state, lane] = posterior * float32(posterior > least) * left + jump
            chains.stayed[state, lane] = stayed * float32(stayed > least) * left
            chains.moved[state, lane] = moved * float32(moved > least) * left + jump * far
            chains.total[lane] += chains.posterior[state, lane]


@inline
def _run(chains: Any, table: np.ndarray, hazard: float32, trust: np.ndarray, count: int) -> None:
    """Run the chains from the oldest bin to the present."""
    for age, row in enumerate(table):
        for lane in range(count):
            row[BREAK, lane] = min(row[BREAK, lane], row[BREAK, lane] * trust[age])
            chains.broken[lane] += row[BREAK, lane]
    for age in range(len(table) - 1, -1, -1):
        row, seen = table[age], False
        for lane in range(count):
            seen |= row[OUT, lane] + row[IN, lane] > ZERO
        if seen:
            _emit(chains, row, count)
            _step(chains, row, age, hazard, trust[age], count)
        for lane in range(count):
            chains.broken[lane] -= row[BREAK, lane]


@inline
def _conclude(chains: Any, lane: int, names: np.ndarray, chain: Chain, belief: Any) -> None:
    """The node keeps its label unless another is likelier than that, alone or with a second.
    Being in both counts for its own, unless the second alone leads by the `shelter`. A hub keeps
    its label for as long as it is likely one."""
    posterior, stayed, scale = (
        chains.posterior[:, lane],
        chains.stayed[:, lane],
        1 / chains.total[lane],
    )
    best, rival, unmoved = 0, -1, 1e-30
    outweighed = posterior[1] > posterior[0] * exp(float32(min(chain.shelter, 60)))
    keep = posterior[0] + posterior[BOTH] * (not outweighed) + posterior[NONE] * (belief.hub > 0.5)
    keep = chain.loyalty * keep if names[0] >= 0 else -1
    for state in range(1, CANDIDATES):
        claim = posterior[state] + posterior[BOTH] * (outweighed and state == 1)
        if names[state] >= 0 and claim > keep:
            best, keep = state, claim
    for state in range(CANDIDATES):
        if state != best and names[state] >= 0:
            rival = state if rival < 0 or posterior[state] > posterior[rival] else rival
    jumped = posterior[best] - stayed[best]
    belief.settled = chains.moved[best, lane] / jumped if jumped > stayed[best] else NEVER
    for state in range(STATES):
        unmoved += stayed[state]
    # A hub's latest few ties often look like a move, so it stays one while its past says so.
    belief.hub = stayed[NONE] * (1 / unmoved if belief.hub > 0.5 else scale)
    belief.label, belief.rival = names[best], names[rival] if rival >= 0 else -1
    belief.sure = (posterior[best] + posterior[BOTH] / 2 * (best < 2)) * scale
    belief.doubt = (posterior[rival] + posterior[BOTH] / 2 * (rival < 2)) * scale * (rival >= 0)
    against = 1e-20
    for state in range(STATES):
        against += posterior[state] * scale * (state != best and state != BOTH)
    belief.margin = log(posterior[best] * scale + 1e-20) - log(against)


@kernel
def _infer(
    starts: np.ndarray,
    entries: np.ndarray,
    places: np.ndarray,
    owns: np.ndarray,
    beliefs: np.ndarray,
    rates: np.ndarray,
    lifts: np.ndarray,
    log_lifts: np.ndarray,
    chain: Chain,
    after: np.ndarray,
    trust: np.ndarray,
    odd: float,
    found: np.ndarray,
    tallies: np.ndarray,
    heard: np.ndarray,
    names: np.ndarray,
    table: np.ndarray,
    batch: np.ndarray,
    room: np.ndarray,
) -> None:
    """Costs two passes over the entries, and the age bins of each node."""
    chains, cells, turns = room[0], table.reshape(-1), -(-len(places) // len(names))
    for turn in range(turns):
        some = places[turn::turns]
        for cell in range(len(cells)):
            cells[cell] = 0
        for lane, place in enumerate(some):
            start, stop, own = starts[place], starts[place + 1], owns[place]
            soon, later = some[(lane + 1) % len(some)], some[(lane + 2) % len(some)]
            for at in range(uint64(starts[soon]), uint64(starts[soon + 1])):
                prefetch(beliefs, entries[at].other)
            for line in range(starts[later], starts[later + 1], 4):
                prefetch(entries, line)
            held, named = own.label >= 0 and rates[own.label].prior > 0, names[lane]
            named[0], span = own.label if held else -1, range(uint64(start), uint64(stop))
            largest = shortlist(entries, span, beliefs, rates, log_lifts, tallies, heard, named)
            doubt = 1 / C.sure**2 if held and own.settled > chain.memory else 1.0
            _begin(chains, lane, named, rates, odd, largest < C.mingle, doubt)
            own_ties = entries[start:stop]
            tabulate(own_ties, beliefs, rates, lifts, chain, after, named, batch[0], table, lane)
        _run(chains, table, float32(chain.hazard), trust, len(some))
        for lane, place in enumerate(some):
            found[place] = owns[place]
            if names[lane, 1] >= 0 or (names[lane, 0] >= 0 and starts[place] < starts[place + 1]):
                _conclude(chains, lane, names[lane], chain, found[place])
