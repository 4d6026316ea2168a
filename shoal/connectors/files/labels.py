"""Labels read back: shoal's own output, or a table of known groups."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.connectors.files.graphs import is_graph_file, read_attribute
from shoal.connectors.files.shapes import LABELS, Naming
from shoal.connectors.files.tables import read_table
from shoal.connectors.files.times import TimeReader
from shoal.connectors.files.values import as_arrow, read_ids, read_numbers
from shoal.errors import ShoalError
from shoal.state.columns import as_text
from shoal.state.partition import Partition
from shoal.stream.durations import SECOND

NO_LABEL = "-1"


def read_labels(data: Any, columns: Any = None) -> pa.Table:
    """A table of `node` and `community` as text, `confidence`, and `time` in seconds.

    A file without times has time 0, and one without confidence NaN. An empty community is "-1".
    """
    times = TimeReader()

    def convert(cells: dict[str, Any]) -> pa.Table:
        nodes = as_text(read_ids(cells["node"], "node", keep_text=True))
        groups = as_arrow(cells["community"]).cast(pa.string()).fill_null("")
        given = as_arrow(cells.get("confidence", pa.nulls(len(nodes), pa.float64())))
        time = times.read(cells["time"]) if "time" in cells else np.zeros(len(nodes))
        return pa.table(
            {
                "time": time / SECOND,
                "node": nodes,
                "community": pc.if_else(pc.equal(groups, ""), NO_LABEL, groups),
                "confidence": read_numbers(given),
            }
        )

    if is_graph_file(data):
        return convert(read_attribute(data, Naming(LABELS, columns).named.get("community")))
    table = pa.concat_tables(read_table(data, Naming(LABELS, columns), convert))
    if not table.num_rows:
        raise ShoalError(f"{data} has no labels")
    return table


def latest_labels(table: pa.Table, until: float | None = None) -> dict[str, str]:
    """Each node's last community in a table from `read_labels`, up to a time in seconds."""
    if until is not None:
        table = table.filter(pc.less_equal(table["time"], until))
    last = (
        table.sort_by("time").group_by("node", use_threads=False).aggregate([("community", "last")])
    )
    return dict(zip(last["node"].to_pylist(), last["community_last"].to_pylist(), strict=True))


def as_partition(labels: dict[str, str]) -> Partition:
    """Communities keep their numbers. If any has a name, all are numbered in order of name."""
    names = sorted(set(labels.values()) - {NO_LABEL})
    numbered = all(n.isdecimal() and str(int(n)) == n and len(n) < 10 for n in names)
    number = {name: int(name) if numbered else place for place, name in enumerate(names)}
    return Partition(
        np.array(list(labels), object),
        np.array([number.get(name, -1) for name in labels.values()], np.int64),
        np.full(len(labels), np.nan),
    )
