"""Where the table starts in a text file, what separates its fields, and what they are."""

import io
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from shoal.connectors.files.dates import is_date
from shoal.connectors.files.headings import is_header, is_title, may_be_header
from shoal.connectors.files.rows import BadRow, Row, split_rows, starts_with_hash
from shoal.connectors.files.shapes import GRAPH, Naming, Roles, is_number
from shoal.errors import ShoalError
from shoal.state.columns import EDGE_ROLES, find_roles

# In order of preference: commas and spaces also turn up inside fields.
SEPARATORS = "\t;,| "
# The rows that are looked at, and how many of them may stand above the table.
_SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 30
# As many as a spreadsheet has.
MOST_COLUMNS = 16_384
_SPARE_ROLES = ("weight", "op", "date", "side", "level", "key")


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
    dialect: str | None = None
    """Either "zeek", or "networkx" for rows that end in a dict of attributes."""

    @property
    def needed(self) -> int:
        """The fields that every row has. It may stop short of the others."""
        return 1 + max(p for role, p in self.roles.items() if role not in _SPARE_ROLES)

    def is_comment(self, line: str) -> bool:
        if not starts_with_hash(line):
            return False
        fits = self.hashtags and line.count(self.separator) >= self.needed - 1
        return not (fits and re.match(r"\s*#\w", line))


def find_layout(text: str, naming: Naming, name: str) -> Layout | None:
    """Read the top of a file. None means that it has no rows at all."""
    if zeek := re.match(r"#separator \\x09\s+(?:#.*\n)*?#fields\t(.*)\n(?:#.*\n)*", text):
        names = zeek[1].rstrip().split("\t")
        line = zeek[0].count("\n") + 1
        return Layout(
            "\t", naming.resolve(names, name), len(names), line, names, False, False, "zeek"
        )
    if konect := re.match(r"% *(sym|asym|bip)[ \t]+(\w+)\s+(?:%.*\s+)*(?=(.*))", text):
        return _konect(konect, naming, name)
    if not (first := re.search(r"(?m)(?:^|(?<=\r))[ \t]*[^#\s].*", text)):
        return None
    if re.fullmatch(r"\S+ \S+ \{('.*)?\}\s*", first[0]) and naming.shape is GRAPH:
        return Layout(
            " ", {"source": 0, "target": 1, "weight": 2}, 3, 1, None, False, False, "networkx"
        )
    samples = {separator: _sample(text, separator) for separator in SEPARATORS}
    ranked = sorted(SEPARATORS, key=lambda s: not _wide_enough(samples[s], naming))
    if (width := _usual_width(samples[ranked[0]])) > MOST_COLUMNS:
        raise ShoalError(f"{name} has {width:,} columns, and at most {MOST_COLUMNS:,} are read")
    for separator in ranked:
        table = [row.cells for row in samples[separator]]
        for place, row in enumerate(samples[separator][: MOST_TITLE_ROWS + 1]):
            roles = naming.match(row.cells)
            sure = roles and naming.words and not naming.places
            if roles and (sure or is_header(row.cells, roles, table[:place], table[place + 1 :])):
                rows = samples[separator][place + 1 :]
                return _layout(separator, roles, rows, row.line + 1, row.cells, naming)
    separator, rows = ranked[0], samples[ranked[0]]
    if not rows and not re.search(r"^[^#\n]*\w", text, re.MULTILINE):
        return None
    if not _wide_enough(rows, naming):
        shown = next((line for line in text.splitlines() if line.strip()[:1] not in "#"), text)
        raise ShoalError(
            f"{name} needs the columns {', '.join(naming.shape.required)}, "
            f"but it starts with {shown[:200]!r}"
        )
    return _without_known_header(text, separator, rows, naming, name)


def _konect(top: re.Match[str], naming: Naming, name: str) -> Layout:
    """KONECT states its kind on the first line. In a dynamic one, a weight of -1 is a removal."""
    structure, weights, row = top.groups()
    order = ["source", "target", "weight", "time"][: max(len(row.split()), 3)]
    roles = naming.places or find_roles(order, naming.shape.roles)
    roles = {role: place for role, place in roles.items() if naming.named.get(role) != ""}
    if not naming.complete(roles):
        raise ShoalError(f"{name} is a KONECT file without times. Use `shoal detect` on it")
    if weights == "dynamic":
        roles = {role: place for role, place in roles.items() if place != 2} | {"sign": 2}
    stated = {"directed": structure == "asym", "bipartite": structure == "bip"}
    for kind, value in (stated | {"lasting": weights == "dynamic"}).items():
        naming.found.kinds.setdefault(kind, value)
    separator = " " if " " in row else "\t"
    return Layout(separator, roles, len(row.split()), top[0].count("\n") + 1, None, True, False)


def _without_known_header(
    text: str, separator: str, rows: list[Row], naming: Naming, name: str
) -> Layout:
    width = _usual_width(rows)
    titles = _count_titles(rows, separator, naming)
    last = rows[titles - 1].cells if titles else []
    header = last if len(last) == width and not last[0].startswith("%") else None
    rows = rows[titles:]
    roles = naming.places or _commented_header(text, separator, rows[0].line, width, naming)
    if not roles and (header or naming.words):
        if header or naming.named:
            raise naming.refusal(header or rows[0].cells, name)
        raise ShoalError(
            f"--columns {','.join(naming.words)} must name {', '.join(naming.shape.required)}, "
            f"or be names in the header of {name}"
        )
    if not roles:
        roles = _guess(
            [row.cells for row in rows if len(row.cells) == width], separator, naming, name
        )
    return _layout(separator, roles, rows, rows[0].line if titles else 1, header, naming)


def _guess(table: list[list[str]], separator: str, naming: Naming, name: str) -> Roles:
    order, sure = naming.shape.guess(list(zip(*table, strict=True)))
    first, flag = separator.join(table[0])[:200], f"--columns {','.join(order)}"
    if not sure and not order and naming.shape is GRAPH and _is_matrix(table):
        raise ShoalError(
            f"{name} has no header, and may be an adjacency matrix. If so, save it as Matrix "
            "Market. If each row is an edge, name the columns in order with --columns"
        )
    if not sure:
        words = ", ".join(role for role in EDGE_ROLES if role in naming.shape.roles)
        advice = flag if order else f"--columns and the words {words}, and _ for one to skip"
        raise ShoalError(
            f"{name} has no header, and the order of its columns is not clear from its first "
            f"row: {first}\nName them in order, with {advice}"
        )
    if order == ["source", "target"] and may_be_header(table):
        raise ShoalError(
            f"the first row of {name} may be a header or an edge: {first}\n"
            f"Add --columns {shlex.quote(','.join(table[0]))} for a header, or {flag} for an edge"
        )
    return find_roles([*order, "weight"] if len(order) == 2 else order, naming.shape.roles)


def _is_matrix(table: list[list[str]]) -> bool:
    """Whether a sample is of a square of numbers, perhaps with names along two sides."""
    square = len(table) == min(len(table[0]), _SAMPLE_ROWS)
    return square and all(is_number(cell) for row in table[1:] for cell in row[1:])


def _with_clock(roles: Roles, cells: list[str], header: list | None, spaced: bool) -> Roles:
    """Add the role `clock`, where the time of day is in a field apart from the date."""
    dates = [place for place, cell in enumerate(cells) if is_date(cell)]
    clocks = [place for place, cell in enumerate(cells) if re.match(r"\d\d?:\d\d", cell)]
    if len(dates) != 1 or len(clocks) != 1:
        return roles
    [date], [clock] = dates, clocks
    skipped = clock not in roles.values() and clock < max(roles.values())
    uncounted = len(cells) > len(header) if header else not skipped
    if spaced and clock == date + 1 and uncounted and roles.get("time") != clock:
        roles = {role: place + (place >= clock) for role, place in roles.items()}
    elif roles.get("time") != clock:
        return roles
    if roles.get("time") not in (date, clock):
        return roles
    return {r: p for r, p in roles.items() if r != "date"} | {"time": date, "clock": clock}


def _layout(
    separator: str, roles: Roles, rows: list[Row], line: int, header: list | None, naming: Naming
) -> Layout:
    named = roles
    roles = _with_clock(roles, rows[0].cells if rows else [], header, separator == " ")
    split = separator == " " and roles != named and len(rows[0].cells) > len(header or ())
    width = len(header) + split if header else _usual_width(rows)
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


def _wide_enough(rows: list[Row], naming: Naming) -> bool:
    return _usual_width(rows) >= len(naming.shape.required)


def _count_titles(rows: list[Row], separator: str, naming: Naming) -> int:
    width = _usual_width(rows)
    for place, (line, cells) in enumerate(rows[:MOST_TITLE_ROWS]):
        table = [row.cells for row in rows[place + 1 :] if len(row.cells) == width]
        set_apart = bool(table) and separator == " " and rows[place + 1].line > line + 1
        if not table or not is_title(cells, table, naming.shape, set_apart):
            return place
    return MOST_TITLE_ROWS


def _commented_header(
    text: str, separator: str, line: int, width: int, naming: Naming
) -> Roles | None:
    """Roles from a header written as a comment, such as `# source target time`."""
    for content in reversed(list(islice(io.StringIO(text, newline=None), line - 1))):
        cells = content.strip().lstrip("#% \t").split(separator.strip() or None)
        roles = naming.match(cells)
        if roles and (
            naming.named
            and len(cells) == width
            or sorted(roles.values()) == list(range(len(roles)))
        ):
            return roles
    return None
