"""Time shoal beside its peers: `python -m benchmarks [ROW ...] [--scale S] [--seed N]`.

The output is a Markdown table. Each row runs in a process of its own, so that its peak memory
(the peer's included) is its own.
"""

import argparse
import subprocess
import sys

from benchmarks import (
    file_rows,
    habit_rows,
    kafka_rows,
    lasting_rows,
    log_rows,
    modularity_rows,
    report_rows,
    static_rows,
    temporal_rows,
    tracker_rows,
)
from benchmarks.harness import Row, line, peak_megabytes, table

MODULES = (
    *(habit_rows, lasting_rows, log_rows, tracker_rows, temporal_rows),
    *(kafka_rows, file_rows, report_rows, modularity_rows, static_rows),
)
ROWS = {name: rows for module in MODULES for name, rows in module.ROWS.items()}


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.3g} s"


def cells(row: Row) -> list[str]:
    ratio = row.peer_seconds / row.seconds
    times = max(ratio, 1 / ratio)
    return [
        row.name,
        duration(row.seconds),
        f"{row.peer}, {duration(row.peer_seconds)}",
        f"{times:,.{2 if times < 2 else 1}f}× {'as fast' if ratio >= 1 else 'as long'}",
        row.quality,
        f"{peak_megabytes():,.0f} MB",
    ]


def main() -> bool:
    """Whether every row ran to its end."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--scale", type=float, default=1.0, help="of the inputs' sizes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-header", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no row is named {', '.join(unknown)}")
    if not args.no_header:
        print(table("Work;Time;Against;Ratio;Quality;Peak memory"), flush=True)
    if len(args.rows) == 1:
        for row in ROWS[args.rows[0]](args.scale, args.seed):
            print(line(cells(row)), flush=True)
        return True
    options = "--no-header", f"--scale={args.scale}", f"--seed={args.seed}"
    names = args.rows or ROWS
    failures = [subprocess.call([sys.executable, "-m", "benchmarks", *options, n]) for n in names]
    return not any(failures)


if __name__ == "__main__":
    sys.exit(not main())
