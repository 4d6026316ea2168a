"""`shoal plan`: the snapshots needed for a given accuracy."""

import dataclasses
import json
import math
from typing import Any

import click

from shoal.api.plan import Plan, plan
from shoal.cli.progress import counted


@click.command(
    "plan",
    epilog="""\b
Examples:
  shoal plan --P 0.002 0.6 --Q 0.001 0.3 --n 1000 --k 2
  shoal plan --P 0.002 0.6 --Q 0.001 0.3 --n 1000 --k 2 --snapshots 5 --json
  shoal plan ./checkpoints --accuracy 0.999""",
)
@click.argument("checkpoint", required=False)
@click.option(
    "--P",
    "--p",
    "P",
    type=float,
    nargs=2,
    metavar="P01 P11",
    help="Inside a community, the chances that an edge begins and that it lasts.",
)
@click.option("--Q", "--q", "Q", type=float, nargs=2, metavar="Q01 Q11", help="The same, between.")
@click.option("--n", "-n", "--nodes", "n", type=int, help="The number of nodes.")
@click.option("--k", "-k", type=int, help="The number of communities.")
@click.option(
    "--mu", type=float, help="The first snapshot's density inside, if not the steady one."
)
@click.option("--nu", type=float, help="The same, between.")
@click.option(
    "--accuracy", default=0.99, show_default=True, help="The share of labels that must be right."
)
@click.option("--snapshots", type=int, help="Give the error after this many snapshots.")
@click.option("--json", "as_json", is_flag=True, help="Answer in JSON.")
def command(as_json: bool, **settings: Any) -> None:
    """Estimate the snapshots needed for a given accuracy.

    Give P, Q, n and k, or a CHECKPOINT to take them from: a saved tracker, or a daemon's folder.
    The theory is for communities of equal size, whose members stay.
    """
    answer = plan(**settings)
    if as_json:
        fields = dataclasses.asdict(answer)
        click.echo(json.dumps({name: None if v == math.inf else v for name, v in fields.items()}))
    else:
        click.echo("\n".join(_describe(answer)))


def _describe(plan: Plan) -> list[str]:
    def span(count: int | None) -> str:
        return "never" if count is None else counted(count, "snapshot")

    (_, p01), (_, p11) = plan.parameters["P"]
    (_, q01), (_, q11) = plan.parameters["Q"]
    lines = [
        f"{counted(plan.n, 'node')} in {counted(plan.k, 'community')}, with "
        f"P01 = {p01:.3g}, P11 = {p11:.3g}, Q01 = {q01:.3g} and Q11 = {q11:.3g}.",
        f"Accuracy of {plan.accuracy * 100:g}%: {span(plan.snapshots_needed)}",
        f"Exact recovery: {span(plan.snapshots_for_exact_recovery)}",
        f"After {span(plan.snapshots)}:",
        f"  Renyi divergence D  {plan.divergence:.3g}",
        f"  expected error      {plan.error:.3g}",
        f"  oracle's error      {plan.oracle_error:.3g}",
        f"  exp(-nD/K)          {plan.error_rate:.3g}",
    ]
    moved = 1 - (1 - plan.parameters["drift"]) ** plan.snapshots
    if moved > plan.error:
        lines.append(f"But up to {moved:.1%} of the nodes drift in that time: expect more error.")
    return lines
