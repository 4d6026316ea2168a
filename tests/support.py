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


def cases(values, quick):
    """Parameters, of which all but the first few are `slow`."""
    return [
        pytest.param(value, marks=[pytest.mark.slow] * (place >= quick))
        for place, value in enumerate(values)
    ]


def seeds(count, quick):
    return cases(range(count), quick)
