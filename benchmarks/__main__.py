"""Time shoal beside its peers: `python -m benchmarks [ROW ...] [--scale S] [--seed N]`.

Each row runs in a process of its own, so that its peak memory (the peer's included) is its own.
"""

import argparse
import resource
import subprocess
import sys

from benchmarks import (
    file_rows,
    kafka_rows,
    modularity_rows,
    static_rows,
    temporal_rows,
    tracker_rows,
)

MODULES = tracker_rows, temporal_rows, kafka_rows, file_rows, modularity_rows, static_rows
ROWS = {name: rows for module in MODULES for name, rows in module.ROWS.items()}


def peak_megabytes() -> float:
    peaks = (
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    return max(peaks) / (2**20 if sys.platform == "darwin" else 2**10)


def measure(name: str, scale: float, seed: int) -> bool:
    holds = True
    for row in ROWS[name](scale, seed):
        holds &= row.holds
        print(
            f"{'ok   ' if row.holds else 'SHORT'} {row.name}: {row.ratio:.2f}x",
            f"(target {'<=' if row.at_most else '>='} {row.target:g});",
            f"{row.seconds:.3g} s, {row.peer} {row.peer_seconds:.3g} s;",
            f"{row.quality + '; ' if row.quality else ''}peak {peak_megabytes():.0f} MB",
            flush=True,
        )
    return holds


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--scale", type=float, default=1.0, help="of the inputs' sizes")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no row is named {', '.join(unknown)}")
    if len(args.rows) == 1:
        return measure(args.rows[0], args.scale, args.seed)
    command = [sys.executable, "-m", "benchmarks", f"--scale={args.scale}", f"--seed={args.seed}"]
    failures = [subprocess.call([*command, name]) for name in args.rows or ROWS]
    return not any(failures)


if __name__ == "__main__":
    sys.exit(not main())
