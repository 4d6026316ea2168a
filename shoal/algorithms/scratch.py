"""Large working arrays, in memory that is used again by the next update.

The C library does that below 32 MiB. Above, it maps fresh pages each time, and the faults can
cost as much as the work. An idle block is marked as free: the system takes its pages back if it
needs them. All blocks are unmapped once no array from them is left.
"""

import mmap
import weakref
from contextlib import suppress
from typing import Any

import numpy as np

# Arrays of fewer items come from NumPy.
LEAST_ITEMS = 1 << 19
# A block has room for an array this much larger. Untouched pages cost nothing.
HEADROOM = 1.25
HUGE_PAGE = 1 << 21


def scratch(size: int, dtype: Any) -> np.ndarray:
    """Like `np.empty`, in one dimension."""
    if size < LEAST_ITEMS:
        return np.empty(size, dtype)
    return _shared.setdefault(None, _Pool()).take(size, np.dtype(dtype))


class _Pool:
    """Idle blocks. Any thread may take or return one, since a dict's `pop` is atomic."""

    def __init__(self) -> None:
        self._idle: dict[int, mmap.mmap] = {}

    def take(self, size: int, dtype: np.dtype) -> np.ndarray:
        block = self._block(size * dtype.itemsize)
        array = np.frombuffer(block, dtype, size)  # Its views keep it alive.
        weakref.finalize(array, self._give_back, block).atexit = False
        return array

    def _block(self, size: int) -> mmap.mmap:
        """The smallest idle block that fits; or else a new one, in place of the largest."""
        idle = sorted(self._idle.copy().values(), key=len)
        for block in idle:
            if len(block) >= size and self._idle.pop(id(block), None) is block:
                return block
        if idle:
            self._idle.pop(id(idle[-1]), None)
        length = (int(size * HEADROOM) // HUGE_PAGE + 1) * HUGE_PAGE
        block = mmap.mmap(-1, length, access=mmap.ACCESS_COPY)
        _advise(block, "MADV_HUGEPAGE")
        return block

    def _give_back(self, block: mmap.mmap) -> None:
        _advise(block, "MADV_FREE")
        self._idle[id(block)] = block


def _advise(block: mmap.mmap, advice: str) -> None:
    with suppress(AttributeError, OSError):  # Not every system knows every advice.
        block.madvise(getattr(mmap, advice))


_shared: weakref.WeakValueDictionary[None, _Pool] = weakref.WeakValueDictionary()
