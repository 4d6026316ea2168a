"""Run the experiments, and write docs/reproduction.md with its plots."""

import argparse
import sys
import textwrap
from functools import partial
from pathlib import Path

from benchmarks.harness import DATA
from benchmarks.reproduce import drift, online, static, weights
from benchmarks.reproduce.runs import RUNS

ROOT = Path(__file__).parents[2]
INTRODUCTION = f"""\
The experiments of chapters 4 and 6 of Avrachenkov and Dreveton, *Statistical Analysis of Networks*,
run with shoal. `python -m benchmarks.reproduce` makes this page, and computes each verdict from the
figures beside it. The claims are those of the chapters' text. Their figures were not consulted, so
settings that only a figure gives are chosen here. Accuracy is the share of right labels under the
best matching, as a mean of {RUNS} simulated runs unless a section says otherwise.
[Temporal methods](temporal.md) says where shoal's methods differ from the chapters'."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the public data sets")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="where to write")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"the public data sets are not in {arguments.data}")
    experiments = [
        online.starts,
        online.learning,
        online.sparse,
        online.planning,
        weights.across_beta,
        partial(weights.high_school, arguments.data),
        drift.lagging,
        drift.threshold,
        partial(static.polblogs, arguments.data),
        static.noise,
        partial(static.karate, arguments.data),
    ]
    parts = ["# Reproduction", INTRODUCTION]
    for experiment in experiments:
        section = experiment()
        print(section.title, file=sys.stderr)
        parts += section.write(arguments.docs).split("\n\n")
    filled = (part if part[0] in "|!#" else textwrap.fill(part, 100) for part in parts)
    (arguments.docs / "reproduction.md").write_text("\n\n".join(filled) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
