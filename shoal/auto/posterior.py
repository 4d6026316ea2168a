"""A node's posterior, from its dated ties and its partners' beliefs.

The node's community is a hidden Markov chain over the age bins of its ties. Its states are four
candidates, all the other communities as one, two communities at once, and none.
"""

import numpy as np
from numpy import float32, uint32, uint64

from shoal.algorithms.approximate import exp, log
from shoal.algorithms.jit import inline, kernel, prefetch
from shoal.auto.constants import C
from shoal.auto.frozen import AGES, FAR, Frozen
from shoal.auto.model import Chain, Model

BELIEF = np.dtype(
    [
        ("label", "i4"),
        ("sure", "f4"),  # The chance that the label is right.
        ("rival", "i4"),
        ("doubt", "f4"),  # The chance that the rival is right.
        ("settled", "f4"),  # In: rounds for which it has had the label. Out: since it moved.
        ("hub", "f4"),  # The chance that it has belonged to no community all along.
        ("margin", "f4"),  # Log-odds of the label, which news wears away until the next visit.
    ]
)
CANDIDATES = 4
REST, BOTH, NONE, STATES = range(CANDIDATES, CANDIDATES + 4)
# However broken its habits, a node is not expected to move more often than this in a round.
MOST_HAZARD = 0.3
HALF = float32(0.5)
NEVER = float32(1e30)
# Columns of a node's table by age, after the candidates' support, their ties, and their kin's ties.
TIES, KIN = CANDIDATES, 2 * CANDIDATES
OUT, IN, PLAIN, BREAK, COLUMNS = range(3 * CANDIDATES, 3 * CANDIDATES + 5)


def infer(
    frozen: Frozen, nodes: np.ndarray, beliefs: np.ndarray, model: Model, found: np.ndarray
) -> None:
    """Write the belief of each node to `found`. If that is `beliefs`, later nodes hear of it."""
    tallies, heard = (
        np.zeros((len(model.rates), 3), np.float32),
        np.empty(len(model.rates) + 1, int),
    )
    room = np.empty((AGES, COLUMNS), np.float32), np.empty((5, STATES), np.float32)
    marks = model.lifts.astype(np.float32), np.log(model.lifts).astype(np.float32)
    names = np.empty(CANDIDATES, np.int32)
    _infer(
        *frozen,
        nodes,
        beliefs,
        model.rates,
        *marks,
        model.chain,
        model.after,
        model.trust,
        found,
        tallies,
        heard,
        names,
        *room,
    )


@inline
def _shortlist(
    entries: np.ndarray,
    span: range,
    beliefs: np.ndarray,
    rates: np.ndarray,
    log_lifts: np.ndarray,
    tallies: np.ndarray,
    heard: np.ndarray,
    names: np.ndarray,
) -> None:
    """After the node's label in `names[0]`, put the community with the most support in all, and
    the two with the most of late; -1 for none."""
    count = 0
    for at in span:
        entry = entries[at]
        label = beliefs[uint32(entry.other)].label
        if label >= 0:
            tally = tallies[uint32(label)]
            if not tally[2]:
                heard[count], count = label, count + 1
                tally[2] = log(rates[label].ratio) + float32(1e-20)
            support = beliefs[entry.other].sure * (
                tally[2] + log_lifts[entry.contacts, entry.weight]
            )
            tally[0] += support
            tally[1] += support / (float32(3) + FAR[entry.last] + FAR[entry.earlier])
    for place in range(1, CANDIDATES):
        names[place], most = -1, -NEVER
        for label in heard[:count]:
            support = tallies[label, min(place - 1, 1)]
            if support > most and tallies[label, 2] and label != names[0] and rates[label].prior:
                names[place], most = label, support
        if names[place] >= 0:
            tallies[names[place], 2] = 0
    for label in heard[:count]:
        tallies[label, 0] = tallies[label, 1] = tallies[label, 2] = 0


@inline
def _tabulate(
    entries: np.ndarray,
    span: range,
    beliefs: np.ndarray,
    rates: np.ndarray,
    lifts: np.ndarray,
    chain: Chain,
    after: np.ndarray,
    names: np.ndarray,
    table: np.ndarray,
) -> None:
    """Add up, by age, what the ties say."""
    dated, ending, keeping = chain.hazard > 0, float32(chain.ending), float32(chain.keeping)
    for at in span:
        entry, one = entries[at], float32(1)
        other = beliefs[uint32(entry.other)]
        habit = float32(chain.breaking) * float32(min(entry.began - entry.last + 1, 3))
        table[entry.last * dated, BREAK] -= habit
        table[entry.began * dated, BREAK] += habit + habit
        if other.label < 0:
            continue
        theirs, lift = rates[uint32(other.label)], lifts[entry.contacts, entry.weight]
        factor, surplus = theirs.ratio * lift, max(other.sure - theirs.share, float32(0))
        sure = min(surplus / max(one - theirs.share, float32(1e-6)), one)
        late = sure * float32(entry.share) * float32(1 / 255) if dated else sure
        last, earlier = table[entry.last * dated], table[entry.earlier * dated]
        if chain.standing:
            last, late = table[0], sure * float32(chain.standing)
        if sure == 0:
            continue
        mean = one + theirs.share * (factor - one)
        plain = -log(one - sure + sure / mean) / sure - theirs.penalty[entry.incoming]
        last[OUT + entry.incoming] += late
        earlier[OUT + entry.incoming] += sure - late
        last[PLAIN] += late * plain
        earlier[PLAIN] += (sure - late) * plain
        for place in range(CANDIDATES):
            if names[place] == other.label:
                unknown = (one - sure) * mean
                support = log((sure * factor + unknown) / (sure + unknown)) / sure
                last[place] += late * support
                earlier[place] += (sure - late) * support
                last[place] += (sure - late) * keeping
                earlier[place] -= (sure - late) * keeping
                if (
                    ending and entry.last and not chain.standing
                ):  # That the edge then ended is later news than the edge.
                    table[after[entry.last], place] += sure * ending
                    table[after[entry.last], OUT] += float32(1e-6)
                    earlier[place] -= sure * ending
                last[TIES + place] += late
                earlier[TIES + place] += sure - late
            elif names[place] >= 0 and rates[uint32(names[place])].parent == theirs.parent:
                last[KIN + place] += late
                earlier[KIN + place] += sure - late


@inline
def _scattered(table: np.ndarray, ages: int) -> bool:
    """Whether no candidate has nearly all the ties. Only then can a node be a hub."""
    most = every = float32(0)
    for place in range(CANDIDATES):
        own = every = float32(0)
        for age in range(ages):
            own, every = own + table[age, TIES + place], every + table[age, OUT] + table[age, IN]
        most = max(most, own)
    return bool(most < C.mingle * every)


@inline
def _emit(table: np.ndarray, names: np.ndarray, rates: np.ndarray, trust: np.ndarray) -> int:
    """Turn each age's sums into the states' log-likelihoods, in its first columns. Returns the
    place of the candidate that shares the node in the state BOTH."""
    second, most, ages = 1, -NEVER, len(trust)
    for place in range(1, CANDIDATES):
        total = float32(0)
        for age in range(ages if names[place] >= 0 else 0):
            total += table[age, place]
            second, most = (place, total) if total > most else (second, most)
    for age in range(ages):
        sums, rest, count = table[age], float32(0), float32(0)
        sums[BREAK] = min(sums[BREAK], sums[BREAK] * trust[age])
        if sums[OUT] + sums[IN] == 0:
            continue
        both = sums[0] + sums[second]
        for place in range(CANDIDATES):
            if names[place] >= 0:
                own = rates[uint32(names[place])]
                penalty = sums[OUT] * own.penalty[0] + sums[IN] * own.penalty[1]
                kin = sums[KIN + place] * own.kin
                sums[place] += kin - penalty
                rest, count = rest - penalty, count + float32(1)
                if place in (0, second):
                    half = float32(0.693) * (own.ratio - float32(1)) / (own.ratio + float32(1))
                    both -= penalty * HALF + sums[TIES + place] * half
                    both += (
                        max(sums[KIN + place] - sums[TIES + second - place], float32(0))
                        * own.kin
                        * HALF
                    )
        sums[REST], sums[BOTH], sums[NONE] = rest / count, both, sums[PLAIN]
        for state in range(STATES):
            sums[state] *= trust[age]
    return second


@inline
def _forward(table: np.ndarray, ages: int, hazard: float32, work: np.ndarray) -> None:
    """Run the chain from the oldest bin to the present. `work` has the first distribution and that
    of a move. It gets the posterior, its part without a move, and its sum of the move's age."""
    posterior, target, stayed, moved, emission = work[0], work[1], work[2], work[3], work[4]
    for state in range(STATES):
        stayed[state], moved[state] = posterior[state], 0
    before, broken = float32(-1), float32(0)
    for age in range(ages):
        broken += table[age, BREAK]
    for age in range(ages - 1, -1, -1):
        # New ties since, and no old ones kept up, are a sign of a move even in a bursty stream.
        rate = max(hazard, min(hazard * exp(min(max(broken, -40), 40)), float32(MOST_HAZARD)))
        sums = table[age]
        broken -= sums[BREAK]
        if sums[OUT] + sums[IN] == 0:
            continue
        here, most, total = (
            (FAR[age] + FAR[age - 1]) * HALF if age else float32(0),
            -NEVER,
            float32(0),
        )
        chance = min(rate * (before - here), float32(0.5)) if before >= 0 else float32(0)
        for state in range(STATES):
            most = max(most, sums[state] if target[state] else -NEVER)
        for state in range(STATES):
            emission[state] = exp(min(max(sums[state] - most, float32(-40)), float32(0)))
            jump = chance * target[state] * (float32(1) - posterior[state])
            posterior[state] = (posterior[state] * (float32(1) - chance) + jump) * emission[state]
            stayed[state] *= (float32(1) - chance) * emission[state]
            moved[state] = (moved[state] * (float32(1) - chance) + jump * FAR[age]) * emission[
                state
            ]
            total += posterior[state]
        scale, least = float32(1) / total, float32(1e-25) * total
        for state in range(STATES):
            posterior[state] *= scale
            stayed[state] = stayed[state] * scale if stayed[state] > least else float32(0)
            moved[state] = moved[state] * scale if moved[state] > least else float32(0)
        before = here


@kernel
def _infer(
    starts: np.ndarray,
    entries: np.ndarray,
    nodes: np.ndarray,
    beliefs: np.ndarray,
    rates: np.ndarray,
    lifts: np.ndarray,
    log_lifts: np.ndarray,
    chain: Chain,
    after: np.ndarray,
    trust: np.ndarray,
    found: np.ndarray,
    tallies: np.ndarray,
    heard: np.ndarray,
    names: np.ndarray,
    table: np.ndarray,
    work: np.ndarray,
) -> None:
    """Costs two passes over the entries, and the age bins of each node."""
    ages = len(trust)
    posterior, target, stayed, moved = work[0], work[1], work[2], work[3]
    for place, node in enumerate(nodes):
        span, own = range(uint64(starts[place]), uint64(starts[place + 1])), beliefs[node]
        for at in range(span.stop, uint64(starts[min(place + 2, len(nodes))])):
            prefetch(beliefs, entries[at].other)
        held = own.label >= 0 and rates[own.label].prior > 0
        names[0] = own.label if held else -1
        _shortlist(entries, span, beliefs, rates, log_lifts, tallies, heard, names)
        found[place], new = beliefs[node], found[place]
        if names[1] < 0 and (not held or span.start == span.stop):
            continue
        for age in range(ages):
            for column in range(COLUMNS):
                table[age, column] = 0
        _tabulate(entries, span, beliefs, rates, lifts, chain, after, names, table)
        target[REST], target[NONE] = 1, C.odd * _scattered(table, ages)
        second = _emit(table, names, rates, trust)
        for state in range(CANDIDATES):
            target[state] = rates[names[state]].prior if names[state] >= 0 else 0
            target[REST] -= target[state]
        target[REST] = target[REST] if target[REST] > 1e-5 else 0
        target[BOTH] = C.odd * min(target[0], target[second])
        doubt = 1 / C.sure**2 if held and own.settled > chain.memory else 1.0
        for state in range(STATES):
            posterior[state] = doubt * target[state] + (1 - doubt) * (state == 0)
        _forward(table, ages, float32(chain.hazard), work)
        # The node keeps its label unless another is likelier than that, alone or with a second.
        best, rival = 0, -1
        keep = chain.loyalty * (posterior[0] + posterior[BOTH]) if held else -1
        for state in range(1, CANDIDATES):
            if names[state] >= 0 and posterior[state] > keep:
                best, keep = state, posterior[state]
        for state in range(CANDIDATES):
            if state != best and names[state] >= 0:
                rival = state if rival < 0 or posterior[state] > posterior[rival] else rival
        jumped = posterior[best] - stayed[best]
        new.settled = moved[best] / jumped if jumped > stayed[best] else NEVER
        # A hub's latest few ties often look like a move, so it stays one while its past says so.
        unmoved = float32(1e-30)
        for state in range(STATES):
            unmoved += stayed[state]
        new.label, new.hub = names[best], stayed[NONE] / (unmoved if own.hub > 0.5 else 1)
        new.sure = posterior[best] + posterior[BOTH] / 2 * (best in (0, second))
        new.rival = names[rival] if rival >= 0 else -1
        shared = posterior[BOTH] / 2 * (rival in (0, second))
        new.doubt = posterior[rival] + shared if rival >= 0 else 0
        new.margin = log((new.sure + 1e-9) / (max(1 - new.sure, 0) + 1e-6))
