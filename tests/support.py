"""Helpers that tests share."""

import os
from pathlib import Path

import pytest

IMPORTABLE = {"PYTHONPATH": str(Path(__file__).parents[1])}
"""Lets another process import the package, the scripts and the tests."""


def require(condition, reason):
    """Skip a test whose requirement is missing; under CI=true, fail it."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def seeds(count, quick):
    """So many seeds, of which all but the first few are `slow`."""
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(count)]
