"""Labels read back: shoal's own output, or a table of known groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.connectors.files.paths import shown
from shoal.connectors.files.shapes import LABELS, Naming, Roles, Shape
from shoal.connectors.files.tables import read_table
from shoal.connectors.files.times import TimeReader
from shoal.connectors.files.values import as_arrow, read_ids, read_numbers
from shoal.errors import ShoalError
from shoal.state.columns import as_text, find_roles
from shoal.state.partition import SIDES, Partition
from shoal.stream.durations import SECOND

NO_LABEL = "-1"


def read_labels(data: Any, columns: Any = None) -> pa.Table:
    """A table of `node` and `community` as text, `confidence`, and `time` in seconds.

    A file without times has time 0, and one without confidence NaN. An empty community is "-1".
    The columns `side`, `level` and `key` of shoal's own output are there if the file has them.
    """
    times = TimeReader()

    def convert(cells: dict[str, Any]) -> pa.Table:
        nodes = as_text(read_ids(cells["node"], "node", keep_text=True))
        groups = as_arrow(cells["community"]).cast(pa.string()).fill_null("")
        given = as_arrow(cells.get("confidence", pa.nulls(len(nodes), pa.float64())))
        time = times.read(cells["time"]) if "time" in cells else np.zeros(len(nodes))
        more: dict[str, Any] = {
            k: as_arrow(cells[k]).cast(pa.string()) for k in ("side", "level", "key") if k in cells
        }
        if "side" in more and not set(more["side"].unique().to_pylist()) <= set(SIDES):
            del more["side"]
        if "confidence" not in cells:  # in anyone else's table, those names mean something else
            more = {name: more[name] for name in more.keys() & {"side"}}
        if "level" in more:
            more["level"] = pa.array(read_numbers(more["level"]), from_pandas=True).cast(pa.int64())
        return pa.table(
            {
                "time": time / SECOND,
                "node": nodes,
                "community": pc.if_else(pc.equal(groups, ""), NO_LABEL, groups),
                "confidence": read_numbers(given),
                **more,
            }
        )

    parts = list(read_table(data, Naming(LABELS, columns), convert))
    if not any(map(len, parts)):
        raise ShoalError(f"{shown(data)} has no labels")
    return pa.concat_tables(parts, promote_options="default")


class _EveryColumn(Naming):
    """Takes the first full row for a header, whose other columns are the roles +NAME."""

    def match(self, names: Sequence[Any]) -> Roles | None:
        if len(names) < 2 or not all(names[1:]):
            return None
        node = find_roles(names, ["node"]).get("node", 0)
        return {"node": node} | {f"+{name}": p for p, name in enumerate(names) if p != node}


def read_attributes(data: Any) -> pa.Table:
    """Every column of a table of nodes, as text. `node` is the first, unless a name says so."""

    def convert(cells: dict[str, Any]) -> pa.Table:
        nodes = as_text(read_ids(cells.pop("node"), "node", keep_text=True))
        rest = {k[1:]: as_arrow(c).cast(pa.string()) for k, c in cells.items()}
        return pa.table({"node": nodes} | {k: c.fill_null("") for k, c in rest.items()})

    naming = _EveryColumn(Shape(("node", "attribute"), (), LABELS.guess, ("node",)), "_")
    return pa.concat_tables(read_table(data, naming, convert), promote_options="default")


def latest_labels(table: pa.Table, until: float | None = None) -> dict[Any, str]:
    """Each node's last community in a table from `read_labels`, up to a time in seconds.

    Where the table has sides, a node is (side, id).
    """
    for name, advice in (("level", "one --level"), ("key", "one graph, without --by")):
        if name in table.column_names and len(table[name].drop_null().unique()) > 1:
            raise ShoalError(f"the labels are of more than one {name}. Track {advice}")
    if until is not None:
        table = table.filter(pc.less_equal(table["time"], until))
    keys = [name for name in ("side", "node") if name in table.column_names]
    last = (
        table.sort_by("time").group_by(keys, use_threads=False).aggregate([("community", "last")])
    )
    nodes = last["node"].to_pylist()
    if "side" in keys:
        nodes = list(zip(last["side"].to_pylist(), nodes, strict=True))
    return dict(zip(nodes, last["community_last"].to_pylist(), strict=True))


def as_partition(labels: dict[Any, str]) -> Partition:
    """Communities keep their numbers. If any has a name, all are numbered in order of name."""
    names = sorted(set(labels.values()) - {NO_LABEL})
    numbered = all(n.isdecimal() and str(int(n)) == n and len(n) < 10 for n in names)
    number = {name: int(name) if numbered else place for place, name in enumerate(names)}
    nodes = np.array(list(labels), object)
    return Partition(
        nodes[:, 1] if nodes.ndim == 2 else nodes,
        np.array([number.get(name, -1) for name in labels.values()], np.int64),
        np.full(len(labels), np.nan),
        nodes[:, 0] if nodes.ndim == 2 else None,
    )
