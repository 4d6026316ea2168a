"""Sharing kernels' work among threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache

import joblib

# Below this many items, handing work to a thread costs more than it saves.
LEAST_SHARED_WORK = 20_000

_in_part = ContextVar("in_part", default=False)


def thread_count() -> int:
    """The threads that kernels may use: NUMBA_NUM_THREADS, or else every core that the process
    may use, within its container's CPU quota."""
    return max(int(os.environ.get("NUMBA_NUM_THREADS") or _cores()), 1)


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


def is_shared(cost: int) -> bool:
    """Whether work on this many elementary items goes to several threads. A part of shared work
    is not shared again: every thread of the pool might be waiting for one that is free."""
    return cost >= 2 * LEAST_SHARED_WORK and thread_count() > 1 and not _in_part.get()


def spread[T](work: Callable[[int, int], T], size: int, cost: int | None = None) -> list[T]:
    """Call `work(start, stop)` on consecutive parts of `range(size)`, one part per thread.

    The parts depend on the thread count, so what `work` computes must not depend on them.
    `cost` is the number of elementary items behind the whole range, if not `size`.
    """
    cost = size if cost is None else cost
    if not is_shared(cost) or size <= 1:
        return [work(0, size)]
    parts = min(cost // LEAST_SHARED_WORK, size, thread_count())
    bounds = [size * part // parts for part in range(parts + 1)]
    pool = _pool(os.getpid())
    others = [pool.submit(_part, work, *bounds[part : part + 2]) for part in range(1, parts)]
    return [_part(work, 0, bounds[1]), *(future.result() for future in others)]


def each[T, U](work: Callable[[T], U], items: Sequence[T], cost: int) -> list[U]:
    """`work(item)` for each item, side by side if they hold `cost` elementary ones enough."""
    parts = spread(lambda start, stop: list(map(work, items[start:stop])), len(items), cost)
    return [result for results in parts for result in results]


def together[T, U](first: Callable[[], T], second: Callable[[], U], cost: int) -> tuple[T, U]:
    """Do two independent jobs, side by side if they hold `cost` items enough."""
    if not is_shared(cost):
        return first(), second()
    other = _pool(os.getpid()).submit(_part, second)
    return first(), other.result()


def _part[T](work: Callable[..., T], *given: int) -> T:
    with _in_part.set(True):
        return work(*given)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child cannot use its parent's threads."""
    return ThreadPoolExecutor(thread_name_prefix="shoal-kernel")
