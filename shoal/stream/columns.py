"""Columns of ids, which are int64 NumPy arrays or Arrow string arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def join(columns: Sequence[Any]) -> Any:
    """Put columns end to end. If any is text the result is, which names the same nodes."""
    if len(columns) == 1:
        return columns[0]
    if all(isinstance(column, np.ndarray) for column in columns):
        return np.concatenate(columns)
    import pyarrow as pa

    if len({getattr(column, "type", None) for column in columns}) > 1:
        columns = [_as_text(column) for column in columns]
    return pa.concat_arrays(columns)


def pack(column: Any) -> Any:
    """A column as part of a checkpoint's tree."""
    if isinstance(column, np.ndarray):
        return column
    import pyarrow as pa

    # Joining a slice to nothing leaves the rest of its parent's buffers behind.
    _, offsets, text = pa.concat_arrays([_as_text(column)]).buffers()
    return {
        "offsets": np.frombuffer(offsets, np.int64, len(column) + 1),
        "text": np.frombuffer(text, np.uint8),
    }


def unpack(packed: Any) -> Any:
    """The column that `pack` was given."""
    if isinstance(packed, np.ndarray):
        return packed
    import pyarrow as pa

    offsets, text = packed["offsets"], packed["text"]
    buffers = pa.py_buffer(offsets), pa.py_buffer(text)
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)


def _as_text(column: Any) -> Any:
    import pyarrow as pa

    return (pa.array(column) if isinstance(column, np.ndarray) else column).cast(pa.large_string())
