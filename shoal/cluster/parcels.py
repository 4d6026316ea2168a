"""What goes between processes."""

import pickle
from typing import Any

import numpy as np

WORD = 8


class Parcel:
    """A value, pickled by its sender's thread and not by Dask's event loop. Its arrays are not
    copied, so they must stay as they are until it has arrived."""

    def __init__(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self.head = pickle.dumps(value, 5, buffer_callback=buffers.append)
        self.buffers = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]

    @property
    def nbytes(self) -> int:
        return len(self.head) + sum(map(len, self.buffers))

    def open(self) -> Any:
        """A message's arrays lie end to end, and a misaligned one is copied: NumPy would add it up
        in another order, and the labels would differ."""
        return pickle.loads(self.head, buffers=list(map(_aligned, self.buffers)))


def _aligned(buffer: np.ndarray) -> np.ndarray:
    return buffer if buffer.ctypes.data % WORD == 0 and buffer.flags.writeable else buffer.copy()
