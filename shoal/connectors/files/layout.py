"""Where the table starts in a text file, what separates its fields, and what they are."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from shoal.connectors.files.shapes import Naming, Roles, is_number
from shoal.errors import ShoalError
from shoal.state.columns import find_roles

# In order of preference: commas and spaces also turn up inside fields.
SEPARATORS = "\t;,| "
# The rows that are looked at, and how many of them may stand above the table.
_SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 30


class Row(NamedTuple):
    """The trimmed fields of a row that is not empty, and the line where it starts."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """How to read the rows of one file."""

    separator: str
    roles: Roles
    width: int
    first_line: int
    header: list[str] | None
    ragged: bool
    """Whether rows may have more fields than `width`."""
    hashtags: bool
    """Whether a name in the first column may start with #."""

    def is_comment(self, line: str) -> bool:
        if not starts_with_hash(line):
            return False
        fits = self.hashtags and line.count(self.separator) >= max(self.roles.values())
        return not (fits and re.match(r"\s*#\w", line))


def starts_with_hash(line: str) -> bool:
    """Whether a line looks like a comment. A spreadsheet's #N/A or #DIV/0! is a bad cell."""
    return re.match(r"\s*#(?!N/A\b|(DIV/0|VALUE|REF|NUM|NULL)!|NAME\?)", line) is not None


class BadRow(Exception):
    """Quotes that do not pair up. The argument is the line."""


def split_rows(
    text: str, separator: str, line: int, is_comment: Callable[[str], bool] = starts_with_hash
) -> Iterator[Row]:
    """The rows of some text that starts at the given line. This defines the format."""
    if separator == " ":
        text = text.replace("\t", " ")
    if '"' in text:
        ends = "" if separator == " " else re.escape(separator)
        text = re.sub(rf'" +(?=[{ends}\r\n]|$)', '"', text)
    start = 0

    def lines() -> Iterator[str]:
        nonlocal start
        for number, content in enumerate(io.StringIO(text, newline=None), line):
            if start or not ("#" in content and is_comment(content)):
                start = start or number
                yield content

    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True):
            cells = [cell.strip() for cell in cells]
            if separator == " " and cells and not cells[-1]:
                cells.pop()
            if any(cells):
                yield Row(start, cells)
            start = 0
    except csv.Error:
        raise BadRow(start) from None


def find_layout(text: str, naming: Naming, name: str) -> Layout | None:
    """Read the top of a file. None means that it has no rows at all."""
    samples = {separator: _sample(text, separator) for separator in SEPARATORS}
    ranked = sorted(SEPARATORS, key=lambda s: -_regularity(samples[s], naming))
    for separator in ranked:
        for place, row in enumerate(samples[separator][:_MOST_TITLE_ROWS]):
            if roles := naming.match(row.cells):
                rows = samples[separator][place + 1 :]
                return _layout(separator, roles, rows, row.line + 1, row.cells, naming)
    separator, rows = ranked[0], samples[ranked[0]]
    if not rows and not re.search(r"^[^#\n]*\w", text, re.MULTILINE):
        return None
    if not _regularity(rows, naming):
        shown = next(line for line in text.splitlines() if line.strip()[:1] not in "#")
        raise ShoalError(
            f"{name} needs the columns {', '.join(naming.shape.required)}, "
            f"but it starts with {shown[:200]!r}"
        )
    return _without_known_header(text, separator, rows, naming, name)


def _without_known_header(
    text: str, separator: str, rows: list[Row], naming: Naming, name: str
) -> Layout:
    width = _usual_width(rows)
    titles = 0
    while titles < min(len(rows) - 1, _MOST_TITLE_ROWS) and _is_title(
        rows[titles].cells, rows[titles + 1 :], naming
    ):
        titles += 1
    header = rows[titles - 1].cells if titles and len(rows[titles - 1].cells) == width else None
    rows = rows[titles:]
    roles = naming.places or _commented_header(text, separator, rows[0].line, naming)
    if not roles and (header or naming.words):
        if header or naming.named:
            raise naming.refusal(header or rows[0].cells, name)
        raise ShoalError(
            f"--columns {','.join(naming.words)} must name {', '.join(naming.shape.required)}, "
            f"or be names in the header of {name}"
        )
    if not roles:
        columns = list(zip(*(row.cells for row in rows if len(row.cells) == width), strict=True))
        order, sure = naming.shape.guess(columns)
        if not sure:
            raise ShoalError(
                f"{name} has no header, and the order of its columns is not clear from its first "
                f"row: {separator.join(rows[0].cells)[:200]}\n"
                f"Name them in order, for example with --columns {','.join(order)}"
            )
        roles = find_roles(order, naming.shape.roles)
    return _layout(separator, roles, rows, rows[0].line if titles else 1, header, naming)


def _layout(
    separator: str, roles: Roles, rows: list[Row], line: int, header: list | None, naming: Naming
) -> Layout:
    width = len(header) if header else _usual_width(rows)
    spare = max(roles.values()) < width - 1
    ragged = (separator == " " and spare) if header else (bool(naming.places) or spare)
    names_first = any(roles.get(role) == 0 for role in ("source", "target", "node"))
    numbered = bool(rows) and all(is_number(row.cells[0]) for row in rows)
    return Layout(separator, roles, width, line, header, ragged, names_first and not numbered)


def _sample(text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    try:
        for row in islice(split_rows(text, separator, 1), _SAMPLE_ROWS):
            rows.append(row)
    except BadRow:
        pass  # either the wrong separator, or a row that is named when it is read
    return rows


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in reversed(rows))
    return widths.most_common(1)[0][0] if rows else 0


def _regularity(rows: list[Row], naming: Naming) -> int:
    """2 if most rows have enough fields, 1 if some do, else 0."""
    enough = sum(len(row.cells) >= len(naming.shape.required) for row in rows)
    wide = _usual_width(rows) >= len(naming.shape.required)
    return 0 if not wide else 2 if 2 * enough > len(rows) else 1


def _is_title(cells: list[str], below: list[Row], naming: Naming) -> bool:
    """Whether a leading row is words about the table, and cannot be a damaged row of it."""
    width = _usual_width(below)
    table = [row.cells for row in below if len(row.cells) == width]
    filled = [cell for cell in cells if cell]
    if not set(filled).isdisjoint(cell for row in table for cell in row):
        return False
    counted = [
        place
        for place in range(width)
        if 2 * sum(any(map(str.isdigit, row[place])) for row in table) > len(table)
    ]
    if any(is_number(cells[place]) for place in counted[:1] if place < len(cells)):
        return False
    if len(cells) != width or len(filled) < len(naming.shape.required):
        return any(map(str.isalpha, "".join(cells)))
    if find_roles(cells, naming.shape.required) and min(map(len, filled)) > 1:
        return True
    wordy = [place for place in counted if not any(map(str.isdigit, cells[place]))]
    numeric = [place for place in counted if all(is_number(row[place]) for row in table)]
    return bool(counted) and (
        wordy == counted or (len(numeric) > 1 and not any(is_number(cells[p]) for p in numeric))
    )


def _commented_header(text: str, separator: str, line: int, naming: Naming) -> Roles | None:
    """Roles from a header written as a comment, such as `# source target time`."""
    for content in reversed(list(islice(io.StringIO(text, newline=None), line - 1))):
        cells = content.strip().lstrip("#% \t").split(separator.strip() or None)
        if (roles := naming.match(cells)) and sorted(roles.values()) == list(range(len(roles))):
            return roles
    return None
