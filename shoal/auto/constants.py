"""The numbers that shape the default method's answers, each with its reason.

Time is in *rounds*: in one round, the typical active node gains one tie.
"""

from typing import NamedTuple


class Constants(NamedTuple):
    # Time
    memory: float = 96.0
    """The rounds that a tie is kept after its last contact: enough for faint structure."""
    store: float = 2e6
    """Ties' ends beyond which the memory shortens, down to a third, and reviews grow rarer."""
    recent: float = 12.0
    """The rounds whose ties show a clear split or merge by themselves."""
    burst: float = 4.0
    """The rounds within which a small group's first ties are expected."""
    rest: float = 4.0
    """After this pause, times the dispersion, a pair's next contact is as novel as a new tie."""
    period: float = 1000.0
    """The fewest entries in a period of steady activity, times the bursts: fewer are one talk."""
    tick: float = 0.25
    """The rounds between two upkeeps, so that tiny snapshots stay cheap."""

    # The model
    hazard: float = 1e-3
    """Moves per node and round, until some are seen."""
    odd: float = 0.01
    """The prior of belonging to no community, and of belonging to two."""
    mark: float = 3.0
    """The most nats that a tie's marks can say: real tails are heavier than a tilt's."""
    mingle: float = 0.8
    """Below this share of the usual ties inside communities, nodes are mingling."""
    habit: float = 4.0
    """Parts that never meet each other are apart if their own ties have had this many repeats."""
    shrinkage: float = 4.0
    """The ties' worth of prior in every estimate of a share or a mean."""
    slack: float = 1.5
    """A block has at least this many pairs per expected tie, since hubs' expectations pass 1."""

    # Decisions
    sure: float = 4.0
    """The log-odds above which a node's row is not read again."""
    shelter: float = 8.0
    """A node in two communities is labelled with the other once that leads by so many nats."""
    margin: float = 3.0
    """The nats that any change must save: chance gives that once in 20 tries."""
    refund: float = 0.75
    """The most of the labels' cost that doubt about them can win back. At 1, noise would tie."""
    change: float = 3.0
    """A rate has changed, and not just been misjudged, if it is this many times what it was."""
    inertia: float = 0.02
    """What a revision pays for each tie of a node that it moves, so that labels rest."""
    group: int = 5
    """The fewest members of a birth. Smaller cliques close by chance in any social graph."""
    surprise: float = 1.75
    """The standard errors of new ties that make a node a suspect for a birth."""
    suspects: float = 1 / 64
    """The largest share of known nodes that are suspects: chance then gives their ties no cycle."""

    # Effort
    effort: float = 1.0
    """The entries that reviews of the whole memory may read for each new one,"""
    allowance: float = 300_000
    """and in each round besides, which is what lets a small graph be searched thoroughly."""
    job: int = 400_000
    """The entries in two reviews side by side: they fit the cache. A graph of more is large."""
    growth: float = 0.1
    """A search is repeated when its evidence has grown by this share; later, if it is fruitless."""
    sweeps: int = 10
    """The most sweeps of belief propagation between two rounds of merges."""
    hope: float = 0.75
    """A proposal is polished if it earns this share of its labels' cost. In noise it earns less."""
    clear: float = 0.8
    """Below this mean confidence, a community is searched for faint structure too."""


C = Constants()
