"""Columns of a table: what their names mean, and how their values become node ids."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from shoal.errors import ShoalError

# Header names by role, the most telling first. Case, spaces and punctuation are ignored.
NAMES = {
    "time": ("time", "timestamp", "t", "ts", "datetime", "date", "unixts", "epoch", "step"),
    "source": ("source", "from", "src", "i", "sourceid", "fromnodeid", "sender", "node1", "u"),
    "target": (
        *("target", "to", "dst", "j", "targetid", "tonodeid", "tgt", "dest", "destination"),
        *("recipient", "receiver", "node2", "v"),
    ),
    "weight": ("weight", "weights", "w", "count"),
    "node": ("node", "id", "nodeid", "name"),
    "community": ("community", "label", "group", "class", "cluster"),
    "confidence": ("confidence",),
}
EDGE_ROLES = ("time", "source", "target", "weight")

# Above this, a float no longer tells neighbouring integers apart.
_EXACT_FLOAT = 2**53


def plain_name(name: Any) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


def find_roles(names: Sequence[Any], roles: Sequence[str] = EDGE_ROLES) -> dict[str, int]:
    """The position of each role that one of the names stands for."""
    plain = [plain_name(name) for name in names]
    found = {role: [plain.index(name) for name in NAMES[role] if name in plain] for role in roles}
    return {role: places[0] for role, places in found.items() if places}


def as_table(value: Any) -> Mapping[Any, Any] | None:
    """The columns, by name, of a data frame, Arrow table, record array or dict; else None."""
    if isinstance(value, dict):
        whole = all(isinstance(name, str) and hasattr(value[name], "__len__") for name in value)
        return value if whole and len(find_roles(list(value))) >= 2 else None
    if isinstance(value, np.ndarray):
        return {name: value[name] for name in value.dtype.names} if value.dtype.names else None
    if hasattr(value, "iloc") and hasattr(value, "columns"):
        return dict(value.items())
    if hasattr(value, "collect_schema"):
        return value.lazy().collect().to_dict()
    if hasattr(value, "__arrow_c_stream__"):
        import pyarrow as pa

        try:
            table = pa.table(value)
        except (pa.ArrowException, TypeError):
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


class _Everything:
    def __contains__(self, name: object) -> bool:
        return True


def integers_among(columns: Sequence[Any]) -> Container[str]:
    """The decimal texts of the ids that these columns, as a caller gave them, hold as integers."""
    mixed = [
        isinstance(c, list | tuple) or str(getattr(c, "dtype", "")) == "object" for c in columns
    ]
    whole = [not m and _is_integer(next(iter(c), "")) for m, c in zip(mixed, columns, strict=True)]
    if all(whole):
        return _Everything()
    return {
        str(value)
        for column, is_mixed, is_whole in zip(columns, mixed, whole, strict=True)
        if is_whole or (is_mixed and set(map(type, column)) != {str})
        for value in column
        if _is_integer(value)
    }


def _is_integer(value: Any) -> bool:
    return isinstance(value.as_py() if hasattr(value, "as_py") else value, int | np.integer)


def as_text(ids: Any) -> Any:
    """Ids as Arrow strings."""
    import pyarrow as pa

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
    import pyarrow as pa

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
    import pyarrow as pa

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
    import pyarrow as pa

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
    import pyarrow as pa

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
    from decimal import Decimal
    from uuid import UUID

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
    if value is None or str(value) in ("nan", "NaN", "<NA>", "NaT"):
        raise BadValue(row, f"the {role} is missing (null or NaN)")
    raise BadValue(row, f"the {role} is {value!r}, but an id must be an exact integer or text")
