"""From the columns of any table to checked rows of edges."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.connectors.files.ends import read_ends, spread
from shoal.connectors.files.paths import shown
from shoal.connectors.files.shapes import Naming, Shape
from shoal.connectors.files.sorting import Rows
from shoal.connectors.files.tables import WHOLE, Progress, Share, read_table
from shoal.connectors.files.times import TimeReader
from shoal.connectors.files.values import as_arrow, read_ids, read_weights
from shoal.errors import ShoalError
from shoal.state.columns import BadValue, as_removals, as_text, holds_objects, join_ids, shared_id
from shoal.state.modes import suggest_two_modes, two_modes_question


@dataclass(frozen=True)
class Reading:
    """What a file cannot say about itself. The fields are the options of the same names."""

    columns: Any = None
    """See `Naming`: text as for `--columns`, a list of such words, or a dict of role to name."""
    time_unit: str | None = None
    date_order: str | None = None
    timezone: str | None = None
    split: str | None = None
    weights: bool = True
    by: str | None = None
    directed: bool | None = None
    bipartite: bool | None = False
    lasting: bool | None = True
    """For these three, None leaves it to the file. Without `lasting`, a removal is refused."""


class EdgeReader:
    """Reads one input. Without `keep_text`, plain integers may come as int64: the same nodes."""

    def __init__(
        self, shape: Shape, reading: Reading, keep_text: bool = False, removals: bool = True
    ) -> None:
        if reading.split == "":
            raise ShoalError("--split needs the text that separates the ids, such as ';'")
        self._reading, self._keep_text = reading, keep_text
        self._naming = Naming(shape, reading.columns, reading.by)
        self.times = TimeReader(reading.time_unit, reading.date_order, reading.timezone)
        self.found = self._naming.found
        self.keyed, self._skipped = reading.by is not None, 0
        self._seen: list[list[Any]] = []
        """The distinct ids at each end of each chunk, if the two may be of two kinds."""
        for kind in ("directed", "bipartite", "lasting"):
            if (wish := getattr(reading, kind)) is not None:
                self.found.kinds[kind] = wish
        if not removals:
            self.found.kinds["lasting"] = False

    def read(self, data: Any, progress: Progress | None = None) -> Iterator[Rows]:
        """Chunks of rows, each in order of time. A table without times has time 0."""
        yield from self.read_share(data, progress, WHOLE)
        self.conclude(data)

    def settle(self, data: Any) -> None:
        """Learn what the first chunk says of the columns and the times, for those of any share."""
        with closing(read_table(data, self._naming, self._convert)) as chunks:
            next(chunks, None)

    def read_share(self, data: Any, progress: Progress | None, share: Share) -> Iterator[Rows]:
        for rows, without_ends in read_table(data, self._naming, self._convert, progress, share):
            self._skipped += without_ends
            if self._may_have_two_modes():
                self._seen.append([pc.unique(as_text(ids)) for ids in (rows.source, rows.target)])
            yield rows

    def join(self, other: EdgeReader) -> None:
        """Take what the reader of another share has found."""
        self._skipped, self._seen = self._skipped + other._skipped, self._seen + other._seen
        self.found.notes[:] = dict.fromkeys(self.found.notes + other.found.notes)

    def conclude(self, data: Any) -> None:
        """Refuse or note what only all the rows can show."""
        seen, skipped = self._seen, self._skipped
        if seen and (shared := shared_id(*map(join_ids, map(list, zip(*seen, strict=True))))):
            raise two_modes_question(self.found.names["source"], self.found.names["target"], shared)
        if skipped:
            self.found.notes.append(
                f"Left out {skipped:,} row{'s' * (skipped > 1)} of {shown(data)} without two ends."
            )

    def no_rows(self, data: Any) -> ShoalError:
        """The refusal of an input without edges, with what was left out of it."""
        return ShoalError(". ".join([f"{shown(data)} has no rows", *self.found.notes]))

    def _may_have_two_modes(self) -> bool:
        names = (self.found.names.get(end, "") for end in ("source", "target"))
        return "bipartite" not in self.found.kinds and suggest_two_modes(*names)

    def _convert(self, columns: dict[str, Any]) -> tuple[Rows, int]:
        for end in ("source", "target"):
            if holds_objects(columns[end]) and tuple in map(type, columns[end]):
                raise ShoalError(f"in a log, a {end} must be an integer, text or a list of them")
        listed = spread(
            as_arrow(columns["source"]), as_arrow(columns["target"]), self._reading.split
        )
        if listed is None:
            return self._rows(columns), 0
        rows, source, target = listed
        taken = {
            role: as_arrow(cells, role != "weight").take(rows) for role, cells in columns.items()
        }
        try:
            found = self._rows(taken | {"source": source, "target": target})
        except BadValue as error:
            raise BadValue(int(rows[error.row]), error.problem) from None
        return found, len(columns["source"]) - int(np.count_nonzero(np.bincount(rows)))

    def _rows(self, columns: dict[str, Any]) -> Rows:
        time = np.zeros(len(columns["source"]), np.int64)
        if "time" in columns and "time" in self._naming.shape.required:
            time = self.times.read(
                columns["time"], columns.get("date"), self.found.names.get("time")
            )
        ends = read_ends(columns["source"], columns["target"], self._keep_text, self.found.several)
        removed = as_removals(as_arrow(columns["op"])) if "op" in columns else None
        if removed is not None and not self.found.kinds.get("lasting"):
            raise BadValue(
                int(removed.argmax()),
                "this row removes an edge, and only `shoal track --lasting` (lasting=True) "
                "follows edges that stay until they are removed",
            )
        weight = read_weights(columns, removed) if self._reading.weights else None
        key = None
        if self._reading.by is not None:
            if "key" not in columns:
                raise ShoalError(
                    f"--by {self._reading.by}: give that name to a column in --columns"
                )
            key = as_text(read_ids(as_arrow(columns["key"]).cast(pa.string()), "key", True))
        return Rows(time, *ends, weight, removed, key).in_order()  # type: ignore
