"""Cells as ids, numbers and weights."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.state.columns import BadValue, as_ids, is_missing

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# A comma before exactly three digits may group thousands, so 1,234 is left out and refused.
_DECIMAL_COMMA = r"^[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)$"
# A cast that fails is slow, so it is tried on this many cells first.
_PROBE = 16


def as_arrow(column: Any, nan_is_null: bool = True) -> pa.Array:
    """A column of any library as one Arrow array. Mixed values become text, or lists of it."""
    if isinstance(column, pa.Array):
        array = column
    elif hasattr(column, "__arrow_c_stream__") and not hasattr(column, "iloc"):
        array = pa.chunked_array(column).combine_chunks()
    else:
        try:
            array = pa.array(column, from_pandas=nan_is_null)
        except pa.ArrowException, OverflowError:
            listed = any(isinstance(value, list) for value in column)
            array = pa.array([_as_text(value, listed, nan_is_null) for value in column])
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        return as_arrow(as_arrow(array.dictionary).take(array.indices))
    text = array.type in (pa.large_string(), pa.string_view(), pa.null())
    return array.cast(pa.string()) if text else array


def _as_text(value: Any, listed: bool, nan_is_null: bool) -> Any:
    if value is None or (nan_is_null and is_missing(value)):
        return None
    return list(map(str, value if isinstance(value, list) else [value])) if listed else str(value)


def cast_or_none(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The cells as another type, if all of them can be."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        cells[:_PROBE].cast(kind)
        return cells.cast(kind)
    return None


def refuse_unless(good: Any, cells: pa.Array, role: str, advice: str) -> None:
    """Raise for the first cell that is not good."""
    if not np.all(good):
        row = int(np.argmin(good))
        value = cells[row].as_py()
        if value is None or value == "":
            raise BadValue(row, f"the {role} is missing")
        raise BadValue(row, f"the {role} {str(value)[:100]!r} {advice}")


def read_ids(column: Any, role: str, keep_text: bool = False) -> Any:
    """Ids as written. Unless kept as text, plain integers become int64: the same nodes."""
    ids = as_ids(column, role)
    if isinstance(ids, np.ndarray) or len(ids) == 0:
        return ids
    offsets = np.frombuffer(ids.buffers()[1], np.int32, len(ids) + 1, 4 * ids.offset)
    if not keep_text and (numbers := cast_or_none(ids, pa.int64())) is not None:
        # Arrow also takes 007, -0 and 0x1F, which are names here.
        first = np.frombuffer(ids.buffers()[2], np.uint8).take(offsets[:-1])
        odd = np.flatnonzero(first <= ord("0"))
        if np.all(first[odd] == ord("0")) and np.all(offsets[odd + 1] - offsets[odd] == 1):
            return numbers.to_numpy()
    refuse_unless(offsets[1:] > offsets[:-1], ids, role, "")
    return ids


def read_numbers(cells: pa.Array) -> np.ndarray:
    """The cells as float64, with NaN for any that is not a number."""
    numbers = None
    if cells.type != pa.string():
        with suppress(pa.ArrowException):
            numbers = cells.cast(pa.float64(), safe=False)
    elif (numbers := cast_or_none(cells, pa.float64())) is None:
        cells = pc.utf8_trim_whitespace(cells)
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            commas = pc.match_substring_regex(cells, _DECIMAL_COMMA)
            cells = pc.if_else(commas, pc.replace_substring(cells, ",", "."), cells)
        numbers = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None)
    if numbers is None:
        return np.full(len(cells), np.nan)
    return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)


def read_weights(columns: dict[str, Any], removed: np.ndarray | None) -> np.ndarray | None:
    """The weights, if any are given. A missing one is 1, and so is that of a removal."""
    if "weight" not in columns:
        return None
    cells = as_arrow(columns["weight"], nan_is_null=False)
    unused = is_blank(cells) if removed is None else is_blank(cells) | removed
    if unused.all():
        return None
    weights = np.where(unused, 1.0, read_numbers(cells))
    good = np.isfinite(weights) & (weights >= 0)
    if not good.all():
        source, target = (as_arrow(columns[end])[np.argmin(good)] for end in ("source", "target"))
        advice = (
            f"of the edge ({source}, {target}) is not a plain number of 0 or more, like 1234.5. "
            "Mend it, or add --no-weights (weights=False) if every row should count as one edge"
        )
        refuse_unless(good, cells, "weight", advice)
    return weights


def is_blank(cells: pa.Array) -> np.ndarray:
    """A mask of the cells that are null or empty."""
    if cells.type == pa.string():
        return pc.binary_length(cells).fill_null(0).to_numpy() == 0
    return np.asarray(cells.is_null()) if cells.null_count else np.zeros(len(cells), bool)
