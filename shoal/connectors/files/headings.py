"""Telling the titles and the header at the top of a table from its first rows."""

from collections.abc import Sequence

from shoal.connectors.files.dates import is_date
from shoal.connectors.files.shapes import Roles, Shape, is_number
from shoal.state.columns import find_roles

Table = Sequence[list[str]]


def is_header(cells: list[str], roles: Roles, above: Table, below: Table) -> bool:
    """Whether a row with the right names is the header: nodes too may be called i, j or "to"."""
    full = [row for row in above if len(row) == len(cells) and all(row)]
    if "time" in roles:
        return not any(is_number(row[roles["time"]]) or is_date(row[roles["time"]]) for row in full)
    below = [row for row in below if row != cells]
    names = [cells[place] for place in roles.values()]
    if full and any(_recurs(row, below) for row in (*full, names)):
        return False
    letters = all(len(name) == 1 for name in names)
    return not (letters and (_recurs(names, below) or any(map(is_number, cells))))


def is_title(cells: list[str], table: Table, shape: Shape, set_apart: bool) -> bool:
    """Whether a leading row is words about the table, and cannot be a damaged row of it.

    `table` has rows of the usual width. `set_apart` is a line of words with a blank one after it.
    """
    width, filled = len(table[0]), [cell for cell in cells if cell]
    if cells[0].startswith("%") and not _recurs(cells[:1], table):  # a comment, as in KONECT
        return True
    if _recurs(filled, table):
        return False
    counted = [
        place
        for place in range(width)
        if 2 * sum(_has_digit(row[place]) for row in table) > len(table)
    ]
    numeric = [place for place in counted if all(is_number(row[place]) for row in table)]
    if set_apart and len(cells) == width and sum(not is_number(cells[p]) for p in numeric) > 1:
        return True
    if any(is_number(cells[place]) for place in counted[:1] if place < len(cells)):
        return False
    if len(cells) != width or len(filled) < len(shape.required):
        return any(map(str.isalpha, "".join(cells)))
    if find_roles(cells, shape.required) and min(map(len, filled)) > 1:
        return True
    if counted and not any(_has_digit(cells[place]) for place in counted):
        return True
    return len(numeric) > 1 and not any(is_number(cells[place]) for place in numeric)


def may_be_header(table: Table) -> bool:
    """Whether the first row alone, in a table of nothing but names, shares none with another."""
    if len(table) < 3 or any(map(is_number, table[0])) or _recurs(table[0], table[1:]):
        return False
    alone = sum(not _recurs(row, [*table[:n], *table[n + 1 :]]) for n, row in enumerate(table))
    return alone == 1 or 10 * alone <= len(table)


def _recurs(cells: list[str], table: Table) -> bool:
    return not set(cells).isdisjoint(cell for row in table for cell in row)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
