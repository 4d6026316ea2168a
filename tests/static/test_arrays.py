"""Sorting, merging and sharing work, against NumPy and plain loops."""

import subprocess
import sys

import numpy as np
import pytest

from shoal.algorithms import radix
from shoal.algorithms.arrays import including


@pytest.mark.parametrize("size", [0, 1, 2, 17, 1000, radix.RUN, 5 * radix.RUN + 1])
@pytest.mark.parametrize("bits", [0, 1, 3, 11, 12, 23, 34, 45, 62])
def test_a_radix_sort_is_numpys_stable_one(size, bits):
    rng = np.random.default_rng([size, bits])
    keys = rng.choice(rng.integers(1 << bits, size=size // 2 + 1), size)
    order, bare = keys.argsort(kind="stable"), keys.copy()
    expected, weights = keys[order], np.arange(size, dtype=np.float32)
    radix.sort(keys, weights, bits)
    radix.sort(bare, weights[:0], bits)
    assert keys.tolist() == bare.tolist() == expected.tolist()
    assert weights.tolist() == order.tolist()


@pytest.mark.parametrize("seed", range(20))
def test_including_is_a_union(seed):
    rng = np.random.default_rng(seed)
    first, second = (np.unique(rng.integers(30, size=rng.integers(12))) for _ in range(2))
    assert including(first, second).tolist() == sorted({*first.tolist(), *second.tolist()})


NESTED = """
import os, time
os.environ["NUMBA_NUM_THREADS"] = "200"
from shoal.algorithms.threads import each, spread

def job(number):
    time.sleep(0.05)
    return number + sum(spread(lambda start, stop: stop - start, 10**7))

assert each(job, range(200), 10**7) == list(range(10**7, 10**7 + 200))
"""


def test_more_jobs_than_the_pool_has_threads_may_share_their_own_work():
    subprocess.run([sys.executable, "-c", NESTED], check=True, timeout=60)
