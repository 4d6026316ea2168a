"""Logarithms and exponentials within a fifth of a percent, from a float's bits, for kernels."""

import numpy as np
from numpy import float32

from shoal.algorithms.jit import inline


@inline
def octave(value: float32) -> np.int32:
    """The whole part of a positive normal number's binary logarithm."""
    return np.int32((float32(value).view(np.int32) >> 23) - 127)


@inline
def log2(value: float32) -> float32:
    """Of a positive normal number. Exact at powers of two."""
    part = float32(np.int32(float32(value).view(np.int32) & 0x7FFFFF)) * float32(2**-23)
    bend = part * (float32(1) - part) * (float32(0.4231) - float32(0.1564) * part)
    return float32(octave(value)) + part + bend


@inline
def log(value: float32) -> float32:
    return log2(value) * float32(0.6931472)


@inline
def exp(value: float32) -> float32:
    """Of a number between -80 and 80."""
    power = float32(value) * float32(1.442695) + float32(127)
    whole = np.int32(power)
    part = power - float32(whole)
    bend = part * (float32(1) - part) * (float32(0.3045) + float32(0.0785) * part)
    return np.int32(whole << 23).view(float32) * (float32(1) + part - bend)
