"""The kinds of table that are read, and which column plays which role in one."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from shoal.connectors.files.dates import is_date
from shoal.errors import ShoalError
from shoal.state.columns import find_roles, plain_name
from shoal.state.modes import find_modes

Roles = dict[str, int]
Cells = Sequence[Sequence[str]]

# A whole number this large, beside two names, is more likely a Unix time than a weight.
_LEAST_EPOCH = 10**8
_SHOWN_NAMES = 40


def is_number(cell: str) -> bool:
    """Whether a cell is written as a number."""
    return re.fullmatch(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?", cell) is not None


def _kinds(columns: Cells) -> list[str]:
    """Whether each column mostly holds dates, epochs, integers, decimals or text."""

    def kind(cells: Sequence[str]) -> str:
        numbers = [cell for cell in cells if is_number(cell)]
        if 2 * len(numbers) <= len(cells):
            return "date" if 2 * sum(map(is_date, cells)) > len(cells) else "text"
        if all(float(cell.replace(",", ".")) >= _LEAST_EPOCH for cell in numbers):
            return "epoch"
        return "integer" if all(cell.lstrip("+-").isdigit() for cell in numbers) else "decimal"

    return [kind(cells) for cells in columns]


def _guess_log(columns: Cells) -> tuple[list[str], bool]:
    kinds = _kinds(columns)[:3]
    ranks = ["date", "epoch", "decimal", "integer", "text"]
    order = ["source", "target"]
    order.insert(kinds.index(min(kinds, key=ranks.index)), "time")
    sure = len(columns) == 3 and (kinds.count("date") == 1 or kinds.count("text") == 2)
    return order if sure or (len(columns) == 3 and kinds.count("epoch") == 1) else [], sure


def _guess_graph(columns: Cells) -> tuple[list[str], bool]:
    kinds = _kinds(columns)
    if len(kinds) == 2:
        return ["source", "target"], True
    first, second, third = map(set, columns[:3])
    if {"date", "epoch"} & set(kinds) or (second & third and not first & second):
        return _guess_log(columns)
    sure = len(kinds) == 3 and kinds[2] != "text"
    sure = sure and (kinds[2] == "decimal" or kinds[:2] == ["text", "text"])
    return ["source", "target", "weight"] if sure else [], sure


@dataclass(frozen=True)
class Shape:
    """The roles that a table must have, and those it may have."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    guess: Callable[[Cells], tuple[list[str], bool]]
    """From the first cells of each column without a header: an evident order, and if it is sure."""
    guarded: tuple[str, ...] = ()
    """The columns in which shoal's own CSV puts an apostrophe before a formula."""

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required + self.optional


LOG = Shape(("time", "source", "target"), ("weight", "op", "date"), _guess_log)
GRAPH = Shape(("source", "target"), ("weight", "op"), _guess_graph)
LABELS = Shape(
    ("node", "community"),
    ("time", "confidence", "side", "level", "key"),
    lambda _: (["node", "community"], True),
    ("node",),
)


@dataclass
class Findings:
    """What reading has learned of an input, besides its rows."""

    names: dict[str, Any] = field(default_factory=dict)
    """The header's name for each role."""
    kinds: dict[str, bool] = field(default_factory=dict)
    """Whether the edges are directed, bipartite and lasting, where the user or the file says."""
    alone: list[list[Any]] = field(default_factory=list)
    """Sources and targets that list nodes without edges, as rows of weight 0 do."""
    notes: list[str] = field(default_factory=list)
    several: bool = False
    """Whether it is more than one file."""


class Naming:
    """What `--columns` says.

    `time,source,target` gives the roles of the leading columns; other words skip a column.
    `source=caller,target=callee` gives the header names of some roles; `weight=` drops one.
    `when,caller,callee` gives the header names of all roles, in their usual order.
    `by` names one more column, whose role is `key`.
    """

    def __init__(self, shape: Shape, columns: Any = None, by: str | None = None) -> None:
        self.shape, self.by, self.found = shape, by, Findings()
        if isinstance(columns, dict):
            columns = [f"{role}={'' if name is None else name}" for role, name in columns.items()]
        words = columns.split(",") if isinstance(columns, str) else columns or []
        self.words = [str(word).strip() for word in words]
        self.named = self._named()
        self.places = {} if self.named else find_roles(self.words, shape.roles)
        if not self.complete(self.places):
            self.places = {}
        elif by in self.words:
            self.places["key"] = self.words.index(by)

    def _named(self) -> dict[str, str]:
        if not any("=" in word for word in self.words):
            return {}
        named = {}
        for word in self.words:
            role, sign, name = word.partition("=")
            if role.strip().lower() not in (*self.shape.roles, "time"):
                raise ShoalError(f"--columns: {role!r} is not one of {', '.join(self.shape.roles)}")
            named[role.strip().lower()] = name.strip() if sign else role
        return {role: name for role, name in named.items() if role in self.shape.roles}

    def complete(self, roles: Roles) -> bool:
        """Whether every required role has a column of its own."""
        return set(self.shape.required) <= set(roles) and len(set(roles.values())) == len(roles)

    def match(self, names: Sequence[Any]) -> Roles | None:
        """The roles of a header's columns, or None if these names do not give them all."""
        roles = self._match(names)
        if roles and self.by is not None and "key" not in roles:
            if (place := _place(self.by, names)) is None:
                return None
            roles = {r: p for r, p in roles.items() if p != place} | {"key": place}
        return roles if roles and self.complete(roles) else None

    def _match(self, names: Sequence[Any]) -> Roles | None:
        roles, named = find_roles(names, self.shape.roles), self.named
        if "source" in self.shape.roles and not {"source", "target"} & {*roles, *named}:
            roles |= {} if self.places else find_modes(names)
        if self.words and not named:
            if not self.places:
                named = dict(zip(self.shape.roles, self.words, strict=False))
            else:
                named = {role: self.words[place] for role, place in self.places.items()}
                if any(_place(name, names) is None for name in named.values()):
                    return self._with_weight(roles) if self.complete(roles) else None
        for role, name in named.items():
            place = _place(name, names)
            if place is None and name:
                return None
            roles = {r: p for r, p in roles.items() if r != role and (r in named or p != place)}
            roles |= {} if place is None else {role: place}
        return roles

    def _with_weight(self, roles: Roles) -> Roles:
        """Let positions add the optional roles that the header does not name."""
        extra = {r: p for r, p in self.places.items() if p not in roles.values()}
        return extra | roles

    def resolve(self, names: Sequence[Any], where: str) -> Roles:
        """The roles of the columns of a table that always has names."""
        fits = self.places and max(self.places.values()) < len(names)
        if not (roles := self.match(names) or (self.places if fits else None)):
            raise self.refusal(names, where)
        self.note(names, roles)
        return roles

    def note(self, names: Sequence[Any], roles: Roles) -> None:
        """Keep the names that a header gives the roles."""
        self.found.names = {role: names[p] for role, p in roles.items() if p < len(names)}

    def refusal(self, names: Sequence[Any], where: str) -> ShoalError:
        """Say which column a header lacks, and how to name it."""
        found = find_roles(names, self.shape.required)
        listed = ", ".join(str(name)[:50] for name in names[:_SHOWN_NAMES])
        if self.complete(self._match(names) or {}):
            return ShoalError(f"--by: {where} has no further column {self.by!r} among {listed}")
        lacking = [role for role in self.shape.required if role not in {*found, *self.named}]
        asked = [] if self.places else self.named.values() if self.named else self.words
        unknown = [repr(name) for name in asked if name and _place(name, names) is None]
        example = ",".join(f"{role}=NAME" for role in lacking or self.shape.required)
        return ShoalError(
            f"{where} has no {' or '.join(unknown or lacking or ['separate'])} column among "
            f"{listed}. Name the columns with --columns {example}"
        )


def _place(name: str, names: Sequence[Any]) -> int | None:
    """Where a name stands in a header: as written, or else loosely."""
    for spelling in (str, plain_name):
        spelt = [spelling(other) for other in names]
        if spelling(name) and spelling(name) in spelt:
            return spelt.index(spelling(name))
    return None
