import gc
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from shoal.algorithms import scratch as module
from shoal.algorithms.scratch import scratch
from tests.engine.streams import planted, tracked


@pytest.fixture(autouse=True)
def every_array_is_pooled(monkeypatch):
    monkeypatch.setattr(module, "LEAST_ITEMS", 1)
    monkeypatch.setattr(module, "_pools", type(module._pools)())


def test_a_block_is_used_again_only_once_its_last_view_is_gone():
    kept, first = scratch(10, np.int64), scratch(1000, np.int64)
    address, view = first.ctypes.data, first.reshape(-1, 2)[10:].view(np.uint8)
    del first
    other = scratch(1000, np.int64)
    assert len({address, other.ctypes.data, kept.ctypes.data}) == 3
    del view
    assert scratch(500, np.float32).ctypes.data == address


def test_idle_blocks_do_not_pile_up_and_go_with_the_last_array():
    kept = scratch(10, np.uint8)
    for size in range(1, 50):
        scratch(size << 20, np.uint8)
    assert len(module._pools[os.getpid()].idle) == 1
    del kept
    assert not module._pools


def test_an_idle_block_goes_in_time_and_one_in_use_stays(monkeypatch):
    monkeypatch.setattr(module, "IDLE_SECONDS", 0.01)
    (kept := scratch(1000, np.int64)).fill(7)
    pool = module._pools[os.getpid()]
    for _ in range(2):
        scratch(1000, np.int64)
        deadline = time.monotonic() + 60
        while pool.idle and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not pool.idle
    assert (kept == 7).all()


def test_a_tracker_leaves_no_blocks_behind():
    kept = scratch(1, np.uint8)
    tracker = tracked(edges for edges, _ in planted(5, nodes=200, k=2))
    assert module._pools[os.getpid()].idle
    del kept
    del tracker
    gc.collect()
    assert not module._pools


def test_a_tracker_keeps_the_pool_between_its_updates():
    tracker = tracked(edges for edges, _ in planted(2, nodes=200, k=2))
    gc.collect()
    assert module._pools[os.getpid()].idle
    assert tracker.t == 1


def test_threads_never_share_a_block():
    def work(mark):
        for _ in range(300):
            (array := scratch(50_000, np.int32)).fill(mark)
            if (array != mark).any():
                return False
        return True

    _kept = scratch(1, np.uint8)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_write_to_its_parents_arrays():
    (array := scratch(1000, np.int32)).fill(1)
    if not (child := os.fork()):
        array.fill(2)
        os._exit(0)
    os.waitpid(child, 0)
    assert (array == 1).all()


def test_what_a_block_held_before_has_no_effect(monkeypatch):
    def take(pool, size, dtype, take=module._Pool.take):
        (array := take(pool, size, dtype)).view(np.uint8).fill(0xFF)
        return array

    snapshots = [edges for edges, _ in planted(40, nodes=300, k=3, drift=0.02, p11=0.6)]
    monkeypatch.setattr(module._Pool, "take", take)
    pooled = tracked(snapshots, memory=200_000)
    monkeypatch.setattr(module, "LEAST_ITEMS", np.inf)
    plain = tracked(snapshots, memory=200_000)
    assert pooled.stats() == plain.stats()
    assert pooled.stats()["evicted_pairs"]
    assert pooled.partition().to_dict() == plain.partition().to_dict()
    assert pooled.parameters == plain.parameters
