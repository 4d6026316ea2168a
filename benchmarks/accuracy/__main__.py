"""Write docs/accuracy.md: `python -m benchmarks.accuracy [--seed N] [--held-out]`."""

import argparse
from pathlib import Path

from benchmarks import logs, recordings
from benchmarks.accuracy import habits, planted, real
from benchmarks.accuracy.references import References

PAGE = Path(__file__).parents[2] / "docs" / "accuracy.md"


def compute_references(seed: int) -> None:
    references = References(compute=True)
    for name in habits.STREAMS:
        habits.leiden(name, seed, references)
    for name in planted.STREAMS:
        planted.leiden_and_oracle(name, seed, references)
    for name in real.SCORED:
        real.leiden(name, references)


def listed(numbers: object) -> str:
    return ", ".join(map(str, numbers))


def page(seed: int, held_out: bool) -> str:
    references = References(compute=False)
    errors, calibration = planted.streams(seed, references)
    settings = len(real.HALF_LIVES) * len(real.POWERS) * len(real.RESOLUTIONS)
    return f"""# Accuracy

`python -m benchmarks.accuracy --seed {seed}{" --held-out" * held_out}` writes this page. No figure
depends on the machine. The tracker has no settings but the kind of edge. Leiden is igraph's, and
"tuned" means the best of many settings, chosen with the true groups in hand. Its figures and the
oracle's are stored; `--references` computes those that are missing. The public data sets are not
ours to ship: set `SHOAL_DATA` to a folder that has them under `streams/` and `temporal/`.

## Real streams

The adjusted Rand index (ARI) against known groups, as a mean of up to {logs.MOMENTS} moments, over
the nodes in the latest {logs.RECENT:.0%} of rows. Independents are in no group. "Best level" takes
the tracker's best level at each moment, so it uses the truth too. Default Leiden clusters the sum
of all rows so far. Tuned Leiden has the best of {settings} choices of half-life, power of the sums
and resolution, each with and without any weights. Both ignore direction.

{real.streams(seed, references, held_out)}

The method was developed on the streams marked so, and they are no independent test of it. Those
held out were first scored when its model was complete. Later changes were checked on them too.

## Recorded contacts

SocioPatterns recordings, against the classes or departments that their collectors noted (Fournet
and Barrat 2014; Mastrandrea, Fournet and Barrat 2015; Stehlé et al. 2011; Génois et al. 2015).
Means are over {recordings.MOMENTS} evenly spaced snapshots, teachers aside. All four were used in
development.

{real.contacts()}

Confidence is about the groups that the contacts show, and can overstate agreement with a roll: two
classes that mix can be one community.

## Streams with habits

[Simulated organisations](simulation.md) with `{planted.spelt(habits.SHARED)}`. The figures are the
share of members mislabelled under the best matching, averaged over snapshots
{listed(habits.SCORED)}, at the tracker's level that fits the teams or the divisions best. Leiden is
scored on the teams, and tuned over decay, power and resolution. A ring is found if, while it runs,
a `birth` has mostly its members.

{habits.streams(seed, references)}

## The block model

The share of nodes mislabelled under the best matching, averaged over snapshots
{listed(planted.SCORED)} of {planted.STEPS}. Leiden, with its two iterations, runs on a decayed sum
of the snapshots, with the best of {len(planted.DECAYS) * len(planted.RESOLUTIONS)} pairs of decay
and resolution. The oracle is told the parameters and every other node's true label, so no online
method can beat it on average; it needs an n × K array, and is left out where K is in the thousands.

{errors}

## Confidence

Every label behind the table above, by its confidence. A label is right if the node belongs to the
true group that is commonest in its community, so a community that joins two groups is half wrong.

{calibration}
"""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=12)
    parser.add_argument("--held-out", action="store_true", help="track the held-out streams too")
    parser.add_argument(
        "--references",
        action="store_true",
        help="only compute and store Leiden's and the oracle's missing figures, which is slow",
    )
    args = parser.parse_args()
    if args.references:
        compute_references(args.seed)
    else:
        PAGE.write_text(page(args.seed, args.held_out), encoding="utf-8")
