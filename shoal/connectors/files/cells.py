"""Labels as the cells of a CSV file, and names back from them."""

import re
from typing import Any

import numpy as np

from shoal.connectors.files.results import Labels
from shoal.stream.messages import CONFIDENCE_DIGITS

# What a spreadsheet would run as a formula. Names that start with the guard itself are guarded
# again, so that `unguard` is exact. A signed number is not a formula, and is left as written.
_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^[#\s]|\s$')


def text_cell(name: Any) -> str:
    """A name as a cell that stays text: a formula gets a leading apostrophe."""
    text = str(name)
    if text.isalnum():
        return text
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def unguard(cell: str) -> str:
    """The name that `text_cell` was given."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def any_cell(value: Any) -> str:
    """Text, a number, a bool or None as a cell."""
    if isinstance(value, str):
        return text_cell(value)
    return "" if value is None else str(value).lower().removesuffix(".0")


def label_rows(rows: Labels, separator: str) -> bytes:
    """A line for each node. A confidence of NaN is empty."""
    labels = rows.partition
    before = "" if rows.time is None else f"{rows.time}{separator}"
    after = "".join(separator + any_cell(value) for value in rows[2:] if value is not None)
    nodes = labels.nodes.tolist()
    if labels.nodes.dtype == object:
        nodes = list(map(text_cell, nodes))
    if labels.side is not None:
        nodes = [f"{n}{separator}{side}" for n, side in zip(nodes, labels.side, strict=True)]
    steps = np.rint(labels.confidence * np.float64(10**CONFIDENCE_DIGITS)).tolist()
    shown = {step: f"{step / 10**CONFIDENCE_DIGITS:g}" for step in set(steps) if step == step}
    cells = zip(nodes, labels.labels.tolist(), steps, strict=True)
    lines = [
        f"{before}{n}{separator}{c}{separator}{shown.get(p, '')}{after}\n" for n, c, p in cells
    ]
    return "".join(lines).encode()
