"""Cells as ids, numbers and weights."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.state.columns import BadValue, as_ids

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# A comma before exactly three digits may group thousands, so 1,234 is left out and refused.
_DECIMAL_COMMA = r"^[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)$"
# A cast that fails is slow, so it is tried on this many cells first.
_PROBE = 16


def as_arrow(column: Any) -> pa.Array:
    """A column of any library as one Arrow array. Mixed values become text."""
    if isinstance(column, pa.Array):
        array = column
    elif hasattr(column, "__arrow_c_stream__") and not hasattr(column, "iloc"):
        array = pa.chunked_array(column).combine_chunks()
    else:
        try:
            array = pa.array(column)
        except (pa.ArrowException, OverflowError):
            array = pa.array([None if value is None else str(value) for value in column])
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        return as_arrow(as_arrow(array.dictionary).take(array.indices))
    text = array.type in (pa.large_string(), pa.string_view(), pa.null())
    return array.cast(pa.string()) if text else array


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


def read_weights(columns: dict[str, Any]) -> np.ndarray | None:
    """The weights, if there is such a column."""
    if "weight" not in columns:
        return None
    cells = as_arrow(columns["weight"])
    weights = read_numbers(cells)
    good = np.isfinite(weights) & (weights >= 0)
    if not good.all():
        source, target = (as_arrow(columns[end])[np.argmin(good)] for end in ("source", "target"))
        advice = f"of the edge ({source}, {target}) is not a plain number of 0 or more, like 1234.5"
        refuse_unless(good, cells, "weight", advice)
    return weights
