"""Helpers that tests share."""

import os

import pytest


def require(condition, reason):
    """Skip a test whose requirement is missing; under CI=true, fail it."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
