"""A section of the page: what was run, a plot, and each claim beside what was measured."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Panel(NamedTuple):
    """Curves over one axis."""

    title: str
    x_label: str
    x: Sequence[float]
    curves: dict[str, np.ndarray]
    y_label: str = "accuracy"
    log_x: bool = False
    mark: float | None = None
    """Where to draw a vertical line."""


class Finding(NamedTuple):
    """`agrees` is computed from the same numbers as `measured`."""

    claim: str
    measured: str
    agrees: bool


class Section(NamedTuple):
    name: str
    title: str
    text: str
    panels: list[Panel]
    findings: list[Finding]

    def write(self, docs: Path) -> str:
        """Save the plot, and return the Markdown."""
        parts = [f"## {self.title}", self.text]
        if self.panels:
            _draw(self.panels, docs / "reproduction" / f"{self.name}.png")
            parts.append(f"![{self.title}](reproduction/{self.name}.png)")
        rows = [(f.claim, f.measured, "yes" if f.agrees else "**no**") for f in self.findings]
        return "\n\n".join([*parts, table(("Claim", "Measured", "Agrees"), rows)])


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _draw(panels: list[Panel], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

    figure = Figure((4 * len(panels), 3.1), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for (label, y), style in zip(panel.curves.items(), ("-", "--", "-.", ":"), strict=False):
            axes.plot(panel.x, y, style, label=label, marker="." if len(panel.x) < 13 else "")
        if panel.mark is not None:
            axes.axvline(panel.mark, color="grey", linewidth=0.8)
        if panel.log_x:
            axes.set_xscale("log")
            axes.set_xticks(panel.x)
            axes.xaxis.set(
                minor_locator=NullLocator(), major_formatter=FuncFormatter("{:g}".format)
            )
        elif all(float(x).is_integer() for x in panel.x):
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
        axes.set_title(panel.title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        if len(panel.curves) > 1:
            axes.legend(fontsize=8)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80, metadata={"Software": None})
