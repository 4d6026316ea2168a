"""Columns of a table: what their names mean, and how their values become node ids."""

import re
from collections.abc import Hashable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from numbers import Number
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.errors import ShoalError
from shoal.state.modes import find_modes

# Header names by role, the most telling first. Case, spaces and punctuation are ignored.
NAMES = {
    "time": ("time", "timestamp", "t", "ts", "datetime", "date", "unixts", "epoch", "step"),
    "source": (
        *("source", "from", "src", "i", "sourceid", "fromnodeid", "sender", "node1", "u"),
        *("idorigh", "startid"),
    ),
    "target": (
        *("target", "to", "dst", "j", "targetid", "tonodeid", "tgt", "dest", "destination"),
        *("recipient", "receiver", "node2", "v", "idresph", "endid"),
    ),
    "weight": ("weight", "weights", "w", "count"),
    "op": ("op",),
    "date": ("date", "day"),
    "node": ("node", "id", "nodeid", "name"),
    "community": ("community", "label", "group", "class", "cluster"),
    "confidence": ("confidence",),
    "side": ("side",),
    "level": ("level",),
    "key": ("key",),
}
EDGE_ROLES = ("time", "source", "target", "weight", "op")

# Above this, a float no longer tells neighbouring integers apart.
_EXACT_FLOAT = 2**53


def plain_name(name: Any) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


def find_roles(names: Sequence[Any], roles: Sequence[str] = EDGE_ROLES) -> dict[str, int]:
    """The position of each role that one of the names stands for."""
    plain = [plain_name(name) for name in names]
    found: dict[str, int] = {}
    for role in roles:
        places = (plain.index(name) for name in NAMES.get(role, ()) if name in plain)
        if free := [place for place in places if place not in found.values()]:
            found[role] = free[0]
    return found


def as_table(value: Any) -> Mapping[Any, Any] | None:
    """The columns, by name, of a data frame, Arrow table, record array or dict; else None."""
    if isinstance(value, dict):
        whole = all(isinstance(name, str) and hasattr(value[name], "__len__") for name in value)
        named = whole and len(find_roles(list(value)) | find_modes(list(value))) >= 2
        return value if named else None
    if isinstance(value, np.ndarray):
        return {name: value[name] for name in value.dtype.names} if value.dtype.names else None
    if hasattr(value, "iloc") and hasattr(value, "columns"):
        return dict(value.items())
    if hasattr(value, "collect_schema"):
        return value.lazy().collect().to_dict()
    if hasattr(value, "__arrow_c_stream__"):
        try:
            table = pa.table(value)
        except pa.ArrowException, TypeError:
            return None
        return dict(zip(table.column_names, table.columns, strict=True))
    return None


def as_ids(column: Any, role: str) -> Any:
    """An int64 array, or Arrow strings where any id is text or needs more than 64 bits."""
    if isinstance(column, list):
        return _ids_of_objects(column, role)
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return _ids_of_array(np.asarray(column), role)
    if hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__"):
        return _ids_of_arrow(column, role)
    return _ids_of_objects(list(column), role)


class _Integers(dict[str, Any]):
    """The originals of ids that were all given as integers."""

    def get(self, name: str, default: Any = None) -> int:
        return int(name)

    def __bool__(self) -> bool:
        return True


def integers_among(columns: Sequence[Any]) -> dict[str, Any]:
    """By their decimal texts, the ids that these columns, as given, hold as integers."""
    mixed = list(map(holds_objects, columns))
    whole = [not m and _is_integer(next(iter(c), "")) for m, c in zip(mixed, columns, strict=True)]
    if all(whole):
        return _Integers()
    return {
        str(value): int(str(value))
        for column, is_mixed, is_whole in zip(columns, mixed, whole, strict=True)
        if is_whole or (is_mixed and set(map(type, column)) != {str})
        for value in column
        if _is_integer(value)
    }


def holds_objects(column: Any) -> bool:
    """Whether a column's values may be of any Python type."""
    return isinstance(column, list | tuple) or str(getattr(column, "dtype", "")) == "object"


def is_object_id(kind: type) -> bool:
    """Whether values of a type, such as tuples, can be ids although neither integers nor text.

    Fractions and dates cannot: among ids, they are the sign of columns in another order.
    """
    plain = str | bytes | UUID | Number | np.generic | date | None
    missing = kind.__name__ == "NAType"
    return issubclass(kind, Hashable) and not issubclass(kind, plain) and not missing


def spell(node: Any) -> str:
    """The text that stands for a hashable node, the same for equal tuples and equal sets.

    >>> spell((np.int64(1), "a")), spell(frozenset("ba"))
    ("(1, 'a')", "{'a', 'b'}")
    """
    if isinstance(node, tuple):
        return f"({', '.join(map(spell, node))}{',' * (len(node) == 1)})"
    if isinstance(node, frozenset):
        return f"{{{', '.join(sorted(map(spell, node)))}}}"
    node = node.item() if isinstance(node, np.generic) else node
    return repr(int(node) if isinstance(node, float) and node.is_integer() else node)


def as_removals(column: Any) -> np.ndarray | None:
    """From a column of `op`, a mask of the rows that remove an edge, if any does. Empty is add."""
    if not isinstance(column, pa.Array) or column.type != pa.string():
        values = column.to_pylist() if hasattr(column, "to_pylist") else column
        column = pa.array(["" if is_missing(v) else str(v) for v in values], pa.string())
    words = pc.ascii_lower(pc.ascii_trim_whitespace(column.fill_null("")))
    codes = pc.index_in(words, pa.array(["remove", "add", ""])).fill_null(-1).to_numpy()
    if (codes < 0).any():
        row = int(codes.argmin())
        raise BadValue(
            row,
            f"the op {column[row].as_py()[:100]!r} is neither add nor remove. Mend it or, if the "
            "column means something else, leave it out (for a file, with --columns op=)",
        )
    return None if codes.all() else codes == 0


def shared_id(source: Any, target: Any) -> Any:
    """An id that is in both columns, or None."""
    first, second = (
        pa.array(c) if isinstance(c, np.ndarray) else c for c in same_kind([source, target])
    )
    both = first.filter(pc.is_in(first, second))
    return both[0].as_py() if len(both) else None


def is_missing(value: Any) -> bool:
    return value is None or (
        not isinstance(value, str) and str(value) in ("nan", "NaN", "<NA>", "NaT")
    )


def _is_integer(value: Any) -> bool:
    return isinstance(value.as_py() if hasattr(value, "as_py") else value, int | np.integer)


def as_text(ids: Any) -> Any:
    """Ids as Arrow strings."""
    return pa.array(ids).cast(pa.string()) if isinstance(ids, np.ndarray) else ids


def same_kind(columns: list[Any]) -> list[Any]:
    """Columns of ids, all as integers or else all as text."""
    if all(isinstance(column, np.ndarray) for column in columns):
        return columns
    return [as_text(column) for column in columns]


def join_ids(columns: list[Any]) -> Any:
    """Columns of ids, end to end."""
    if len(columns) == 1:
        return columns[0]
    columns = same_kind(columns)
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    return pa.concat_arrays(columns)


def take_ids(columns: list[Any], rows: np.ndarray) -> Any:
    """The given rows of columns of ids laid end to end."""
    return join_ids(columns).take(rows)


def _ids_of_array(array: np.ndarray, role: str) -> Any:
    kind = array.dtype.kind
    if kind == "i" or (kind == "u" and array.max(initial=0) <= np.iinfo(np.int64).max):
        return array.astype(np.int64, copy=False)
    if kind == "f" and np.all(np.abs(array) < _EXACT_FLOAT) and np.all(array == np.floor(array)):
        return array.astype(np.int64)
    return _ids_of_objects(list(array) if kind in "mM" else array.tolist(), role)


def _ids_of_arrow(column: Any, role: str) -> Any:
    array = column if isinstance(column, pa.Array) else pa.chunked_array(column).combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary.cast(_plain_type(array.dictionary.type)).take(array.indices)
    array = array.cast(_plain_type(array.type))
    if array.null_count == 0 and array.type == pa.string():
        return array
    if array.null_count == 0 and pa.types.is_integer(array.type):
        return _ids_of_array(array.to_numpy(), role)
    return _ids_of_objects(array.to_pylist(), role)


def _plain_type(kind: Any) -> Any:
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind


def _ids_of_objects(values: list[Any], role: str) -> Any:
    kinds = set(map(type, values))
    if not kinds <= {int, str}:
        values = [_one_id(value, role, row) for row, value in enumerate(values)]
        kinds = set(map(type, values))
    if str not in kinds:
        try:
            return np.array(values, dtype=np.int64)
        except OverflowError:
            pass
    try:
        return pa.array(values if kinds == {str} else list(map(str, values)), pa.string())
    except UnicodeError as error:
        raise ShoalError(f"a {role} id is not valid Unicode: {error}") from None


class BadValue(ShoalError):
    """A value that cannot be used, with its row, which a reader turns into a line number."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(f"row {row} (counting from 0): {problem}")
        self.row, self.problem = row, problem


def _one_id(value: Any, role: str, row: int) -> int | str:
    if isinstance(value, str | UUID):
        return str.__str__(value) if isinstance(value, str) else str(value)
    if isinstance(value, bytes) and value.decode(errors="replace").encode() == value:
        return value.decode()
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return int(value)
    if (
        isinstance(value, float | np.floating)
        and abs(float(value)) < _EXACT_FLOAT
        and value % 1 == 0
    ):
        return int(value)
    if is_missing(value):
        raise BadValue(row, f"the {role} is missing (null or NaN)")
    raise BadValue(row, f"the {role} is {value!r}, but an id must be an exact integer or text")
