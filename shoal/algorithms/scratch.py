"""Large working arrays, in memory that the next update uses again.

The C library does that below 32 MiB. Above, it maps fresh pages each time, and the faults can
cost as much as the work. Blocks are unmapped when they have lain idle for a while, or at once
when neither an array nor a holder of the pool is left.
"""

import mmap
import os
import weakref
from contextlib import suppress
from threading import Timer
from time import monotonic
from typing import Any

import numpy as np

# Arrays of fewer items come from NumPy.
LEAST_ITEMS = 1 << 19
# A block has room for an array this much larger. Untouched pages cost nothing.
HEADROOM = 1.25
HUGE_PAGE = 1 << 21
# A block goes after one to two times this long. A stream with such pauses has time for faults.
IDLE_SECONDS = 30.0


def scratch(size: int, dtype: Any) -> np.ndarray:
    """Like `np.empty`, in one dimension."""
    if size < LEAST_ITEMS:
        return np.empty(size, dtype)
    return pool().take(size, np.dtype(dtype))


def pool() -> _Pool:
    """This process's blocks. Whoever will need them again holds on to it."""
    process = os.getpid()  # A forked child has none of its parent's timers.
    return _pools.get(process) or _pools.setdefault(process, _Pool())


class _Pool:
    """Idle blocks, each with the time since which it has been. Any thread may take or return
    one, since a dict's `pop` is atomic."""

    def __init__(self) -> None:
        self.idle: dict[mmap.mmap, float] = {}
        self._timer: Timer | None = None

    def take(self, size: int, dtype: np.dtype) -> np.ndarray:
        if not self._timer:
            self._watch()
        block = self._block(size * dtype.itemsize)
        array = np.frombuffer(block, dtype, size)  # Its views keep it alive.
        weakref.finalize(array, self._give_back, block).atexit = False
        return array

    def _block(self, size: int) -> mmap.mmap:
        """The smallest idle block that fits; or else a new one, in place of the largest. One
        that is far too large is left for the array that it was made for."""
        blocks = sorted((b for b in self.idle.copy() if len(b) <= 2 * (size + HUGE_PAGE)), key=len)
        for block in blocks:
            if len(block) >= size and self.idle.pop(block, None) is not None:
                return block
        if blocks and 2 * len(blocks[-1]) >= size:
            self.idle.pop(blocks[-1], None)
        length = (int(size * HEADROOM) // HUGE_PAGE + 1) * HUGE_PAGE
        block = mmap.mmap(-1, length, access=mmap.ACCESS_COPY)
        with suppress(AttributeError, OSError):  # Not every system has huge pages.
            block.madvise(mmap.MADV_HUGEPAGE)
        return block

    def _give_back(self, block: mmap.mmap) -> None:
        self.idle[block] = monotonic()

    def _watch(self) -> None:
        """Drop the blocks that have lain idle, and look again later if the pool still lives."""
        for block, since in self.idle.copy().items():
            if monotonic() - since >= IDLE_SECONDS:
                self.idle.pop(block, None)
        later = weakref.WeakMethod(self._watch)
        self._timer = timer = Timer(IDLE_SECONDS, lambda: (watch := later()) and watch())
        timer.daemon = True
        timer.start()

    def __del__(self) -> None:
        if self._timer:
            self._timer.cancel()


_pools: weakref.WeakValueDictionary[int, _Pool] = weakref.WeakValueDictionary()
