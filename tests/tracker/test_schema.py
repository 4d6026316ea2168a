"""A checkpoint must have every field of its format, and no other."""

import numpy as np
import pytest

from shoal import ShoalError, Tracker
from shoal.state import checkpoint
from shoal.stream.methods import METHODS
from tests.formats.make import SETTINGS, SNAPSHOT
from tests.tracker.streams import fed


def branches(tree):
    yield tree
    for value in tree.values():
        if isinstance(value, dict):
            yield from branches(value)


@pytest.fixture(params=METHODS)
def tree(request, tmp_path):
    fed([SNAPSHOT] * 3, method=request.param, **SETTINGS[request.param]).save(tmp_path / "a.shoal")
    tree = checkpoint.load(tmp_path / "a.shoal")
    yield tree
    assert Tracker.from_state(tree).t == 2


def test_a_missing_or_renamed_field_is_an_error(tree):
    for branch in list(branches(tree)):
        for name in list(branch):
            value = branch.pop(name)
            with pytest.raises(ShoalError):
                Tracker.from_state(tree)
            branch[f"{name}_renamed"] = value
            with pytest.raises(ShoalError):
                Tracker.from_state(tree)
            branch[name] = branch.pop(f"{name}_renamed")


def test_an_extra_field_is_named(tree):
    for branch in list(branches(tree)):
        branch["surplus"] = 0
        with pytest.raises(ShoalError, match="surplus"):
            Tracker.from_state(tree)
        del branch["surplus"]


def test_an_array_of_another_type_is_named(tree):
    for branch in list(branches(tree)):
        for name, value in list(branch.items()):
            if isinstance(value, np.ndarray):
                branch[name] = np.zeros(value.shape, np.complex64)
                with pytest.raises(ShoalError, match=f"{name}.* wrong type"):
                    Tracker.from_state(tree)
                branch[name] = value
