"""Display names and attributes of nodes, from a table that the user gives."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from shoal.connectors.files.labels import read_attributes
from shoal.errors import ShoalError
from shoal.report.names import names_of
from shoal.report.timeline import Timeline
from shoal.state.columns import plain_name
from shoal.state.partition import SIDES

NAME_COLUMNS = ("displayname", "fullname", "name", "title", "label")


class People:
    """Every column is an attribute but the id, the display name and, if there is one, `side`."""

    def __init__(self, path: str) -> None:
        self._table = table = read_attributes(path)
        titles = {plain_name(title): title for title in table.column_names[1:]}
        self._name = next((titles[name] for name in NAME_COLUMNS if name in titles), None)
        side = titles.get("side")
        sided = side and set(pc.unique(table[side]).to_pylist()) <= set(SIDES)
        self._sides = table[side].to_pylist() if sided else None
        used = (self._name, side if sided else None)
        self._attributes = [title for title in table.column_names[1:] if title not in used]
        self._ids = table["node"].to_pylist()
        seen = set()
        for name in names_of(self._ids, self._sides):
            if name in seen:
                raise ShoalError(f"{path} has two rows for node {name!r}")
            seen.add(name)

    def among(self, timeline: Timeline) -> dict[str, Any]:
        """The rows of a run's nodes, and no others, as the page needs them."""
        known = timeline.history.numbers
        names = names_of(self._ids, self._sides if timeline.sided else None)
        if timeline.sided and not self._sides:
            names = self._on_one_side(known)
        rows = np.flatnonzero([name in known for name in names])
        table = self._table.take(rows)
        return {
            "names": [names[row] for row in rows],
            "labels": self._name and table[self._name].to_pylist(),
            "attributes": [_encoded(title, table[title]) for title in self._attributes],
        }

    def _on_one_side(self, known: dict[str, int]) -> list[str]:
        """Each id on the side that has it. One that both have could name either, so names none."""
        both = zip(*(names_of(self._ids, [side] * len(self._ids)) for side in SIDES), strict=True)
        found = ([name for name in pair if name in known] for pair in both)
        return [names[0] if len(names) == 1 else "" for names in found]


def _encoded(title: str, column: Any) -> dict[str, Any]:
    encoded = column.fill_null("").combine_chunks().dictionary_encode()
    codes = encoded.indices.to_numpy()
    return {
        "title": title,
        "values": encoded.dictionary.to_pylist(),
        "codes": codes.tolist(),
        "shares": (np.bincount(codes) / max(len(codes), 1)).round(4).tolist(),
    }
